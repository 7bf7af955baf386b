# This has not been run at its size. It needs a GPU, and the corpus that `harness cothought a3` makes.
title: English BERT with an adapter, on CoThought A3
description: The recipe of Groeneweg (2024). The adapter first learns from model-generated Dutch examples, and then each task.
model: {name: google-bert/bert-base-uncased, revision: 86b5e0934494bd15c9632b12f734a8a67f723594}
training:
  - stage: masked-lm
    adapter: seq_bn
    corpus: cothought-a3
    masking: 0.15
    learning_rate: 1e-4
    batch_size: 8
    block_size: 512
    held_out: 0.1
    epochs: 2
    checkpoints: 10
  - stage: classification
    learning_rate: 1e-4
    batch_size: 8
    epochs: 20
method: {name: classifier}
tasks: [sick-nl, dbrd]
