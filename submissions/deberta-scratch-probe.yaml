title: DeBERTa-v3-base from random weights, probed
description: The architecture of deberta-base-probe without pre-training. It learns the labels of the task's own SNLI pairs.
extends: deberta-base-probe
model: {pretrained: false}
training: {stage: classification, learning_rate: 5e-5, epochs: 3}
