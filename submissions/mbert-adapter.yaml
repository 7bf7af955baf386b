title: Multilingual BERT with an adapter
description: A bottleneck adapter and a new head, trained on each task while multilingual BERT stays as it is.
model: {name: google-bert/bert-base-multilingual-cased, revision: 3f076fdb1ab68d5b2880cb87a0886f315b8146f8}
training:
  stage: classification
  adapter: seq_bn
  learning_rate: 1e-3
  batch_size: 32
  epochs: 3
  max_length: 128  # keeps reviews quick on a laptop; with a GPU, leave it out
method: {name: classifier}
tasks: [sick-nl, dbrd-2k]
