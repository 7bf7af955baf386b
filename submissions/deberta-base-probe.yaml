title: DeBERTa-v3-base NLI, probed
description: The model of MacAvoy and Cheng (2023). Their own set-up is the task esnli.
extends: deberta-xsmall-probe
model: {name: cross-encoder/nli-deberta-v3-base, revision: 6c749ce3425cd33b46d187e45b92bbf96ee12ec7}
