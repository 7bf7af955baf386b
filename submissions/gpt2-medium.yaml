extends: gpt2
title: GPT-2 medium
description: GPT-2 medium as released, judged by similarity.
model: {name: openai-community/gpt2-medium, revision: 6dcaa7a952f72f9298047fd5137cd6e4f05f41da}
tasks: [snli, com2sense, deduction, fantasy]
