title: DeBERTa-v3-xsmall NLI, a convolution across layers
extends: deberta-xsmall-probe
method: {layers: all, settings: {convolution: true}}
