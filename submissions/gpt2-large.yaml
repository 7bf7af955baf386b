extends: gpt2-medium
title: GPT-2 large
description: GPT-2 large as released, judged by similarity.
model: {name: openai-community/gpt2-large, revision: 32b71b12589c2f8d625668d2335a01cac3249519}
