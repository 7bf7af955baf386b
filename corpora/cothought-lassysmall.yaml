title: CoThought from Dutch Wikipedia (model-generated)
description: Text that SmolLM2-360M-Instruct wrote from sentences of Dutch Wikipedia. Little of it is sound Dutch.
licence: CC BY-SA 4.0, as the sentences that it is made from.
citation: Made as in Groeneweg (2024), after Zhang et al. (2023), "Baby's CoThought".
find: lassysmall.jsonl
obtain: "`harness cothought lassysmall` makes it."
format: jsonl
