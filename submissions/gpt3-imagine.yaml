# This has not been run against OpenAI. Check that the chat model is still offered, and its prices.
extends: gpt3
title: GPT-3 (text-embedding-ada-002), imagining
description: A chat model elaborates on the premise, since the paper's completion model is retired. Similarity then judges.
method:
  imagination:
    model:
      backend: openai
      name: gpt-6-luna
      reasoning_effort: none # Reasoning would use up the reply's tokens, and rules out top_p.
      top_p: 0.9
      max_completion_tokens: 256
      prices: {input: 0.10, output: 0.50} # From developers.openai.com/api/docs/models/gpt-6-luna
seeds: [0, 1, 2]
