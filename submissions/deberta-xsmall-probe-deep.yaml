title: DeBERTa-v3-xsmall NLI, a probe of two LSTM layers
extends: deberta-xsmall-probe
method: {layers: last, settings: {lstm_layers: 2}}
