extends: gpt2-subtitles-full
title: GPT-2 on CHILDES (the paper's recipe)
description: >-
  The recipe of Dona (2023), for a GPU: the first 1,024 tokens of each transcript in the two Manchester corpora, 30
  epochs, three seeds. Its 90 checkpoints take 45 GB of disk.
training:
  corpus: [childes-manchester, childes-mpi-eva-manchester]
  max_documents: null
