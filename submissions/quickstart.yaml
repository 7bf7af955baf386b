title: DistilGPT-2, similarity
description: A first run on the generated tasks. It downloads one small model and no data.
model: {name: distilbert/distilgpt2, revision: 2290a62682d06624634c1f46a6ad5be0f47f38aa}
method: {name: similarity}
tasks: [ordering, syllogisms]
