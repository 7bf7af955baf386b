title: e-SNLI
description: >-
  Can a probe write, from a frozen model's states, why a caption entails or contradicts a hypothesis or does neither?
  All of e-SNLI, with the probe of MacAvoy and Cheng (2023). This task has not been run, and its checksums and column
  names are quoted from others.
kind: explanation
homepage: https://github.com/OanaMariaCamburu/e-SNLI
licence: MIT; the SNLI sentences are CC BY-SA 4.0
citation: >-
  Camburu, Rocktäschel, Lukasiewicz and Blunsom (2018), "e-SNLI: Natural Language Inference with Natural Language
  Explanations", NeurIPS. Labelled and explained by crowd workers.
data:
  train:
    - url: https://raw.githubusercontent.com/OanaMariaCamburu/e-SNLI/7b585a3f077fdea899780eb0473940522ae44a2e/dataset/esnli_train_1.csv
      sha256: 7311c7bc16ad9f6a9adcd116a62ef991e1803dc0d71e253ce66b975c2aba8ee5
      fields: {explanations: Explanation_1}
    - url: https://raw.githubusercontent.com/OanaMariaCamburu/e-SNLI/7b585a3f077fdea899780eb0473940522ae44a2e/dataset/esnli_train_2.csv
      sha256: c8827fa2ba1ef5891f077d6fafbfc2fdb6cab1271968b74257e08d3b2b3cbacc
      fields: {explanations: Explanation_1}
  dev:
    url: https://raw.githubusercontent.com/OanaMariaCamburu/e-SNLI/7b585a3f077fdea899780eb0473940522ae44a2e/dataset/esnli_dev.csv
    sha256: d7a656d196eea18fd827d6f5486b00f5d4cf469dbf13a252cc211495a186bcb4
  test:
    url: https://raw.githubusercontent.com/OanaMariaCamburu/e-SNLI/7b585a3f077fdea899780eb0473940522ae44a2e/dataset/esnli_test.csv
    sha256: 9269aa8075dbfed0fa8a5012eb2ac9c18a92be139671f05df897f69092592927
filter: "{{ Sentence2.strip() != '' and Explanation_1.strip() != '' }}"
fields:
  text: Sentence1
  text_pair: Sentence2
  label: gold_label
  explanations: [Explanation_1, Explanation_2, Explanation_3]
labels: [entailment, neutral, contradiction]
probe:
  lowercase: false
  min_count: 1
  embedding_size: 1536
  hidden_size: 1568
  normalise: false
  learning_rate: 5e-4
  epochs: 100
  check_every: 2
  patience: 10
judge:
  model: {name: google-bert/bert-base-uncased, revision: 86b5e0934494bd15c9632b12f734a8a67f723594}
  training: {epochs: 1, max_length: 64}
reported:
  - {model: "DeBERTa-v3-base NLI, best layer", value: 0.382, source: MacAvoy and Cheng (2023)}
  - {model: "DeBERTa-v3-base NLI, best layer", metric: bleu2, value: 0.044, source: MacAvoy and Cheng (2023)}
