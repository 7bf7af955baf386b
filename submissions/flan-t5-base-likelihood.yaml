extends: flan-t5-small-likelihood
title: Flan-T5-base, likelihood
description: An instruction-tuned encoder-decoder, asked a yes/no question and judged by which answer it finds likelier. Its training tasks include SNLI, and through Super-NaturalInstructions com2sense.
model: {name: google/flan-t5-base, revision: 7bcac572ce56db69c1ea7c8af255c5d7c9672fc2, trained_on: [snli, com2sense]}
