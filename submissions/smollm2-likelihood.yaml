title: SmolLM2-135M-Instruct, likelihood
description: A small instruction-tuned model, asked a yes/no question as plain text and judged by which answer it finds likelier.
model: {name: HuggingFaceTB/SmolLM2-135M-Instruct, revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac}
method: {name: likelihood}
tasks: [snli, com2sense, deduction, fantasy]
