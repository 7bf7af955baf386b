extends: gpt2-subtitles
title: GPT-2 on CHILDES (small recipe)
description: >-
  One pass over 25,000 tokens of mothers, fathers and children in the Brown corpus. The published results used the corpus
  as it stood in 2016; today's download differs, so a rerun will too. The paper's recipe is gpt2-childes-full.
training: {corpus: childes-brown}
