extends: gpt2-imagine
title: GPT-2, imagining, three seeds
description: GPT-2 writes one to three sentences about the premise, then judges the item with them by similarity. Each seed draws other sentences.
seeds: [0, 1, 2]
tasks: [snli, deduction, fantasy]  # com2sense has no premises to share, and would take most of the time.
