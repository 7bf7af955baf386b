title: Dutch Wikipedia (UD LassySmall)
description: 3,303 sentences from Dutch Wikipedia, the dev and test parts of a treebank.
licence: CC BY-SA 4.0
citation: >-
  Van Noord et al. (2013), "Large Scale Syntactic Annotation of Written Dutch: Lassy"; Bouma and van Noord (2017),
  "Increasing return on annotation investment", Universal Dependencies Workshop.
find: lassysmall_sentences.txt
obtain: >-
  In a clone of https://github.com/UniversalDependencies/UD_Dutch-LassySmall at commit 7880e0bc4c8138607c8e9724db2294dc89d4e2b5,
  run `sed -n 's/^# text = //p' nl_lassysmall-ud-dev.conllu nl_lassysmall-ud-test.conllu > lassysmall_sentences.txt`.
format: text
