title: DeBERTa-v3-xsmall NLI
description: A ready classifier, trained on SNLI and MultiNLI. Its score is the log-odds of entailment.
model:
  name: cross-encoder/nli-deberta-v3-xsmall
  revision: a150876415327c80daeff35ca6f68f5ed8cf5c24
  trained_on: [snli]
method: {name: classifier}
tasks: [snli, com2sense, deduction, fantasy]
