title: English BERT with an adapter, and a little Dutch text
description: >-
  Does CoThought text teach an adapter more Dutch than the plain text that it is made from? This is the experiment of
  Groeneweg (2024), very small, with a plain-text control. A model of 360 million weights wrote the CoThought text, and poorly.
model: {name: google-bert/bert-base-uncased, revision: 86b5e0934494bd15c9632b12f734a8a67f723594}
method: {name: classifier}
tasks: [sick-nl, sick-nl-stress]
arms:
  none:
    training: &task
      stage: classification
      adapter: seq_bn
      learning_rate: 1e-3
      batch_size: 32
      epochs: 2
      precision: bfloat16  # On a processor that lacks it, float32 is quicker.
  plain:
    training:
      - &text
        stage: masked-lm
        adapter: seq_bn
        corpus: [{from: lassysmall, share: 1}]
        max_tokens: 14000
        block_size: 128
        batch_size: 4
        epochs: 4
        learning_rate: 1e-3
        held_out: 0.1
        precision: bfloat16
      - {<<: *task, adapter: null}
  cothought:
    training:
      - {<<: *text, corpus: [{from: cothought-lassysmall, share: 1}]}
      - {<<: *task, adapter: null}
