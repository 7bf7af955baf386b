extends: gpt2
title: GPT-2 on subtitles (small recipe)
description: One pass over 25,000 tokens of film subtitles, small enough for a laptop. The paper's recipe is gpt2-subtitles-full.
training:
  stage: causal-lm
  corpus: subtitles-en-hi
  max_tokens: 25000
  block_size: 256
  batch_size: 2
  epochs: 1
  checkpoints: 3
  learning_rate: 2e-4
  weight_decay: 0.01
