title: DeBERTa-v3-xsmall NLI, probed
description: A ready classifier, trained on SNLI's and MultiNLI's training sets. Its embeddings and each of its 12 layers are probed.
model: {name: cross-encoder/nli-deberta-v3-xsmall, revision: a150876415327c80daeff35ca6f68f5ed8cf5c24}
method: {name: probe, layers: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]}
tasks: [esnli-small]
