title: DeBERTa-v3-xsmall NLI, a probe with larger embeddings
extends: deberta-xsmall-probe
method: {layers: last, settings: {embedding_size: 1536}}
