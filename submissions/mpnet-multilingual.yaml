title: Multilingual MPNet, fully fine-tuned
description: XLM-RoBERTa base as Reimers and Gurevych (2020) taught it sentence embeddings, with all of its weights trained on each task.
model: {name: sentence-transformers/paraphrase-multilingual-mpnet-base-v2, revision: 4328cf26390c98c5e3c738b4460a05b95f4911f5}
training:
  stage: classification
  learning_rate: 4e-5
  batch_size: 32
  epochs: 4
  max_length: 256
  keep: both
  precision: bfloat16  # On a processor that lacks it, float32 is quicker.
method: {name: classifier}
tasks: [sick-nl, sick-nl-stress, dbrd-2k]
