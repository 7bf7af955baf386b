title: English DeBERTa-v3-base NLI, fully fine-tuned
description: A classifier that was trained on the English SNLI and MultiNLI, with a new head, and all of its weights trained on the Dutch pairs.
model: {name: cross-encoder/nli-deberta-v3-base, revision: 6c749ce3425cd33b46d187e45b92bbf96ee12ec7}
training:
  stage: classification
  learning_rate: 5e-5
  batch_size: 32
  epochs: 4
  precision: bfloat16  # On a processor that lacks it, float32 is quicker.
method: {name: classifier}
against: null
tasks: [sick-nl, sick-nl-stress]
