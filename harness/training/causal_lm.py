"""Causal language modelling: predict each next token."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from harness.models.requests import Head
from harness.training.blocks import Block, Blocks
from harness.training.objective import PASS_TOKENS, Check, Losses, in_groups, shuffled


class NextToken:
    HEAD: ClassVar[Head] = "language"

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


def _targets(blocks: Sequence[Block]) -> int:
    return sum(len(block) - 1 for block in blocks)


def _sums(model: Any, blocks: Sequence[Block]) -> Iterator[Tensor]:
    """Only blocks of one length go together, so nothing is padded."""
    for length, alike in groupby(sorted(blocks, key=len), key=len):
        ids = torch.as_tensor(np.stack(list(alike)), device=model.device).long()
        for part in ids.split(max(1, PASS_TOKENS // length)):
            logits = model(input_ids=part[:, :-1], attention_mask=torch.ones_like(part[:, 1:]), use_cache=False).logits
            yield torch.nn.functional.cross_entropy(logits.flatten(0, 1), part[:, 1:].flatten(), reduction="sum")
