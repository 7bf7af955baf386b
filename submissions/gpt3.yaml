# This has not been run against OpenAI. Check the price before you rely on --max-cost.
title: GPT-3 (text-embedding-ada-002)
description: The embedding model of Dona (2023), through the OpenAI API, judged by similarity.
model:
  backend: openai
  name: text-embedding-ada-002
  prices: {input: 0.10}
method: {name: similarity}
tasks: [snli, com2sense, deduction, fantasy]
overall_best: true
