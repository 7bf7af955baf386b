title: Pythia-70m, likelihood
description: A base model that was trained on the Pile, asked a yes/no question and judged by which answer it finds likelier.
model: {name: EleutherAI/pythia-70m, revision: a39f36b100fe8a5377810d56c3f4789b9c53ac42}
method: {name: likelihood}
tasks: [snli, com2sense, deduction, fantasy]
