extends: a3
title: CoThought from Dutch Wikipedia
description: A3's prompt at a size for two cores, on native Dutch text and with a local model.
model: {name: HuggingFaceTB/SmolLM2-360M-Instruct, revision: a10cc1512eabd3dde888204e902eca88bddb4951}
parts: [{corpus: lassysmall}]
share: 0.5
max_new_tokens: 128
prompts:
  # It is in English, since SmolLM2-135M gives no score when it is asked in Dutch.
  score: |-
    Text: "{{ text }}"

    Rate this text out of 10. Begin with "I would rate it".
