from typing import Literal

from harness.training.stages.causal_lm import CausalLM


class LowerCaseLM(CausalLM):
    """Predicts each next token of the corpus in lower case."""

    stage: Literal["lower-case-lm"]

    def encode(self, text, tokenizer, is_start):
        return super().encode(text.lower(), tokenizer, is_start)
