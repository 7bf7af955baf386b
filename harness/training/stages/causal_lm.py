"""Causal language modelling: predict each next token."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field

from harness.backends.local.tokenizer import Tokenizer
from harness.batching import in_groups, shuffled
from harness.errors import InputError
from harness.specs.base import Count, Rate, Share
from harness.training.stages.base import PASS_TOKENS, Check, Losses, Objective
from harness.training.stages.text import Blocks, TextStage, TokenBlock
from harness.types import Tokens

if TYPE_CHECKING:
    from torch import Tensor


class CausalLM(TextStage):
    HEAD = "language"
    LOADER = "AutoModelForCausalLM"
    KEEPS_EVERY_CHECKPOINT = True

    stage: Literal["causal-lm"]
    batch_size: Count = 2
    epochs: Count = 1
    learning_rate: Rate = 2e-4
    held_out: Share = 0.2
    block_size: Annotated[int, Field(ge=2)] = 256

    def check_model(self, tokenizer: Tokenizer, name: str) -> None:
        if (family := tokenizer.profile.family) != "decoder":
            raise InputError(f"causal-lm trains decoders, and {name} is an {family}; use one like gpt2")

    def encode(self, text: str, tokenizer: Tokenizer, is_start: bool) -> Tokens:
        return (tokenizer.encode if is_start else tokenizer.plain)([text])[0]

    def ending(self, tokenizer: Tokenizer) -> Tokens:
        return () if tokenizer.raw.eos_token_id is None else (tokenizer.raw.eos_token_id,)

    def cut(self, texts: list[TokenBlock], tokenizer: Tokenizer) -> list[TokenBlock]:
        """Documents are packed together, so that nothing is padding."""
        tokens = np.concatenate(texts)
        return [tokens[start : start + self.block_size] for start in range(0, len(tokens) - 1, self.block_size)]

    def usual_length(self, blocks: list[TokenBlock]) -> int:
        return self.block_size

    def objective(self, data: Blocks, tokenizer: Tokenizer) -> Objective:
        return NextToken(data)


class NextToken:
    def __init__(self, blocks: Blocks) -> None:
        self.blocks = blocks

    def batches(self, size: int, seed: int, epoch: int) -> list[list[int]]:
        return in_groups(shuffled(len(self.blocks.train), seed, epoch), size)

    def losses(self, model: Any, batch: Sequence[int]) -> Losses:
        blocks = [self.blocks.train[index] for index in batch]
        return Losses(_targets(blocks), _sums(model, blocks))

    def check(self, model: Any) -> Check:
        held_out = self.blocks.held_out
        return Check(sum(loss.item() for loss in _sums(model, held_out)) / _targets(held_out))


def _targets(blocks: Sequence[TokenBlock]) -> int:
    return sum(len(block) - 1 for block in blocks)


def _sums(model: Any, blocks: Sequence[TokenBlock]) -> Iterator["Tensor"]:
    """Only blocks of one length go together, so nothing is padded."""
    import torch

    for length, alike in groupby(sorted(blocks, key=len), key=len):
        ids = torch.as_tensor(np.stack(list(alike)), device=model.device).long()
        for part in ids.split(max(1, PASS_TOKENS // length)):
            logits = model(input_ids=part[:, :-1], attention_mask=torch.ones_like(part[:, 1:]), use_cache=False).logits
            yield torch.nn.functional.cross_entropy(logits.flatten(0, 1), part[:, 1:].flatten(), reduction="sum")
