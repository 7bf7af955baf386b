title: DeBERTa-v3-xsmall NLI, its last layer probed with three seeds
description: The last layer and the controls, three times over, so that the intervals cover the luck of the probes' training.
extends: deberta-xsmall-probe
method: {layers: last}
seeds: [0, 1, 2]
