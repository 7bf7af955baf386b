extends: gpt2-subtitles
title: GPT-2 on subtitles (small recipe), three seeds
description: The small subtitles recipe, three times over, on the one task where Dona (2023) found that fine-tuning helps.
seeds: [0, 1, 2]
tasks: [fantasy]
