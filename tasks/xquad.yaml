title: XQuAD, English
description: >-
  Can the model answer a question about a Wikipedia paragraph, in the paragraph's own words? 1,190 questions, scored as
  SQuAD's are. Flan-T5 was trained on SQuAD.
kind: completion
homepage: https://github.com/google-deepmind/xquad
licence: CC BY-SA 4.0
citation: >-
  Artetxe, Ruder and Yogatama (2020), "On the Cross-lingual Transferability of Monolingual Representations", ACL; a part
  of SQuAD, by Rajpurkar et al. (2016). Wikipedia's editors wrote the paragraphs, and crowd workers the questions.
data:
  test:  # a row is an article, and each has five paragraphs
    - &file
      url: https://raw.githubusercontent.com/google-deepmind/xquad/7d30520c717524000f0d9d2f9c10a069acd9d285/xquad.en.json
      sha256: e4c57d1c9143aaa1c5d265ba5987a65f4e69528d2a98f29d6e75019b10344f29
      records: data
      constants: {paragraph: 0}
    - {<<: *file, constants: {paragraph: 1}}
    - {<<: *file, constants: {paragraph: 2}}
    - {<<: *file, constants: {paragraph: 3}}
    - {<<: *file, constants: {paragraph: 4}}
expand: "{{ paragraphs[paragraph | int].qas }}"
fields:
  id: "{{ value.id }}"
  group: title
  context: "{{ paragraphs[paragraph | int].context | trim }}\nQuestion: {{ value.question | trim }}\nAnswer:"
  answers: "{{ value.answers[0].text }}"
primary: f1
