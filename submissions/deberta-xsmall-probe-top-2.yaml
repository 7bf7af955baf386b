title: DeBERTa-v3-xsmall NLI, top-2 sampling
extends: deberta-xsmall-probe
method: {layers: last, settings: {sampling: top-k, top_k: 2}}
