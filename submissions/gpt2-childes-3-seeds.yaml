extends: gpt2-childes
title: GPT-2 on CHILDES (small recipe), three seeds
description: The small CHILDES recipe, three times over, on the Brown corpus as it stood in 2016.
seeds: [0, 1, 2]
tasks: [snli, com2sense, deduction, fantasy]
overall_best: false
