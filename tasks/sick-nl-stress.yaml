title: SICK-NL stress tests
description: >-
  Does a Dutch sentence entail its own rephrasing, with a phrase moved or in another tense? It always does, in both directions,
  so read this beside SICK-NL, whose train and dev splits it uses.
kind: classification
homepage: https://github.com/gijswijnholds/sick_nl
licence: MIT; the English SICK that it translates is CC BY-NC-SA 3.0
citation: 'Wijnholds and Moortgat (2021), "SICK-NL: A Dataset for Dutch Natural Language Inference", EACL.'
train_on: sick-nl
data:
  test:
    # The header has spaces where the rows have tabs, so the columns are named here.
    - &order
      url: https://raw.githubusercontent.com/gijswijnholds/sick_nl/2e8391ec8015abc5e9aa09e0e87d07e9bb6a6da6/data/tasks/stress_tests/prep_phrase_order.txt
      sha256: 3855f791fba381befcf69d129b531badbae12ad63cf7a1865177c81acc130b47
      format: tsv
      columns: [original, rephrased, label]
      where: {label: ENTAILMENT}
      constants: {change: word order}
    - &tense
      <<: *order
      url: https://raw.githubusercontent.com/gijswijnholds/sick_nl/2e8391ec8015abc5e9aa09e0e87d07e9bb6a6da6/data/tasks/stress_tests/present_cont_present_simple.txt
      sha256: 92a1fc19c8c044b3e30ec808421332007bc76e07c87964788ca301039362d319
      constants: {change: tense}
    - {<<: *order, fields: &backwards {text: rephrased, text_pair: original}}
    - {<<: *tense, fields: *backwards}
fields: {text: original, text_pair: rephrased, label: label, group: original}
labels: [entailment, neutral, contradiction]
slices: {change: change}
