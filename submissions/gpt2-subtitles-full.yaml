extends: gpt2
title: GPT-2 on subtitles (the paper's recipe)
description: >-
  The recipe of Dona (2023), for a GPU: the first 1,024 tokens of 941 films, 30 epochs, three seeds. Its 90 checkpoints
  take 45 GB of disk.
training:
  stage: causal-lm
  corpus: subtitles-v1
  max_documents: 941
  document_tokens: 1024
  held_out: 0.2
  block_size: 1024
  batch_size: 8 # the paper gives none; this is the default of transformers' Trainer
  epochs: 30
  learning_rate: 2e-4
  weight_decay: 0.01
seeds: [0, 1, 2]
