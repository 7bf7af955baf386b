extends: gpt2-language
title: SmolLM2-360M, as a language model
description: The base model, trained on four trillion tokens, judged by the probability that it gives to text.
model: {name: HuggingFaceTB/SmolLM2-360M, revision: f8027fd0eaeea54caa13c31d31b9fdc459c38b49}
