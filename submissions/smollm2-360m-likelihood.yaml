extends: smollm2-likelihood
title: SmolLM2-360M-Instruct, likelihood
description: A small instruction-tuned model, asked a yes/no question as plain text and judged by which answer it finds likelier.
model: {name: HuggingFaceTB/SmolLM2-360M-Instruct, revision: a10cc1512eabd3dde888204e902eca88bddb4951}
