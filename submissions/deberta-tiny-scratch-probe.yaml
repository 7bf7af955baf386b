title: A DeBERTa of two layers from random weights, probed
description: It has no pre-training, and learns the labels of the task's own SNLI pairs.
extends: deberta-xsmall-probe
model: {pretrained: false, config: {num_hidden_layers: 2}}
training: {stage: classification, learning_rate: 3e-4, batch_size: 64, epochs: 4, warmup: 0.1}
method: {layers: last}
against: null
