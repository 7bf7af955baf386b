title: Multilingual MPNet with an adapter
description: A bottleneck adapter and a new head, while XLM-RoBERTa base stays as Reimers and Gurevych (2020) trained it for sentence embeddings.
model: {name: sentence-transformers/paraphrase-multilingual-mpnet-base-v2, revision: 4328cf26390c98c5e3c738b4460a05b95f4911f5}
training:
  stage: classification
  adapter: seq_bn
  learning_rate: 1e-3
  batch_size: 32
  epochs: 3
  precision: bfloat16  # On a processor that lacks it, float32 is quicker.
method: {name: classifier}
seeds: [0, 1, 2]
tasks: [sick-nl, sick-nl-stress]
