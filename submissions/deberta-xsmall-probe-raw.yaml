title: DeBERTa-v3-xsmall NLI, states not normalised
extends: deberta-xsmall-probe
method: {layers: last, settings: {normalise: false}}
