title: Flan-T5-small, likelihood
description: An instruction-tuned encoder-decoder, asked a yes/no question and judged by which answer it finds likelier. Its training tasks include SNLI, and through Super-NaturalInstructions com2sense.
model: {name: google/flan-t5-small, revision: 0fc9ddf78a1e988dac52e2dac162b0ede4fd74ab, trained_on: [snli, com2sense]}
method: {name: likelihood}
tasks: [snli, com2sense, deduction, fantasy]
