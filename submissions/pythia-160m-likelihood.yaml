extends: pythia-70m-likelihood
title: Pythia-160m, likelihood
description: A base model that was trained on the Pile, asked a yes/no question and judged by which answer it finds likelier.
model: {name: EleutherAI/pythia-160m, revision: 50f5173d932e8e61f858120bcb800b97af589f46}
