extends: gpt2-language
title: Pythia-70m, as a language model
description: The last checkpoint, after 300 billion tokens of the Pile, judged by the probability that it gives to text. The Pile holds Wikipedia.
model: {name: EleutherAI/pythia-70m, revision: a39f36b100fe8a5377810d56c3f4789b9c53ac42}
