extends: gpt2-likelihood
title: GPT-2, as a language model
description: GPT-2 small as released, judged by the probability that it gives to text, with no question asked.
tasks: [wikipedia, lambada, blimp-small, agreement, piqa, arc-easy, winogrande, copa-nl]
