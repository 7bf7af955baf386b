title: DistilGPT-2, likelihood
description: Small, untrained and free of downloaded data, so the project's regression gate runs it on every change.
model: {name: distilbert/distilgpt2, revision: 2290a62682d06624634c1f46a6ad5be0f47f38aa}
method: {name: likelihood}
tasks: [ordering, syllogisms]
