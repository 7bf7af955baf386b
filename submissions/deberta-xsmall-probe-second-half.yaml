title: DeBERTa-v3-xsmall NLI, top-3 sampling in the second half
extends: deberta-xsmall-probe
method: {layers: last, settings: {sampling: top-k-second-half}}
