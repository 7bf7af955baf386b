extends: gpt2-language
title: Pythia-160m, as a language model
description: The last checkpoint, after 300 billion tokens of the Pile, judged by the probability that it gives to text. The Pile holds Wikipedia.
model: {name: EleutherAI/pythia-160m, revision: 50f5173d932e8e61f858120bcb800b97af589f46}
