title: DeBERTa-v3-xsmall NLI, flattened layers
extends: deberta-xsmall-probe
method: {layers: [1-4, 5-8, 9-12, 1-8, all]}
