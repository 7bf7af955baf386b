title: DeBERTa-v3-xsmall NLI, probed
description: A ready classifier, trained on SNLI's and MultiNLI's training sets. Five of its layers are probed.
model: {name: cross-encoder/nli-deberta-v3-xsmall, revision: a150876415327c80daeff35ca6f68f5ed8cf5c24}
method: {name: probe, layers: [0, 3, 6, 9, 12]}
tasks: [esnli-small]
