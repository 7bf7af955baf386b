# This has not been run: BERTje could not be downloaded. The slow tests take its path with multilingual BERT.
title: BERTje, fully fine-tuned
description: The Dutch BERT of de Vries et al. (2019), with all of its weights trained on each task.
model: {name: GroNLP/bert-base-dutch-cased}
training:
  stage: classification
  learning_rate: [2e-5, 5e-5]
  batch_size: 32
  epochs: 5
  patience: 2
method: {name: classifier}
tasks: [sick-nl, dbrd-2k]
