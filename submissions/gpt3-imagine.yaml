# This has not been run against OpenAI. Check that the chat model is still offered, and its prices.
extends: gpt3
title: GPT-3 (text-embedding-ada-002), imagining
description: A chat model elaborates on the premise, since the paper's completion model is retired. Similarity then judges.
method:
  imagination:
    model:
      backend: openai
      name: gpt-4.1-mini
      top_p: 0.9
      max_completion_tokens: 256
      prices: {input: 0.40, output: 1.60}
seeds: [0, 1, 2]
