"""Masked language modelling, as in BERT: of the chosen tokens, 80% are masked, 10% replaced and 10% left."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from transformers import DataCollatorForLanguageModeling

from harness.models.calls import logits_at
from harness.models.passes import padded
from harness.models.requests import Head
from harness.models.tokenizer import Tokenizer
from harness.training.blocks import Block, Blocks
from harness.training.objective import Check, Losses, length_grouped, passes

_NO_TARGET = -100


class MaskedTokens:
    HEAD: ClassVar[Head] = "fill"

    def __init__(self, blocks: Blocks, tokenizer: Tokenizer, share: float) -> None:
        self.blocks, self.pad = blocks, tokenizer.raw.pad_token_id or 0
        self.special = torch.tensor(tokenizer.raw.all_special_ids)
        self.masker = DataCollatorForLanguageModeling(tokenizer.raw, mlm_probability=share)

    def batches(self, size: int, seed: int, epoch: int) -> list[list[int]]:
        return length_grouped(self.blocks.lengths, size, seed, epoch)

    def losses(self, model: Any, batch: Sequence[int]) -> Losses:
        return self._losses(model, [self.blocks.train[index] for index in batch])

    def check(self, model: Any) -> Check:
        torch.manual_seed(0)  # every checkpoint is checked on the same masks
        losses = self._losses(model, self.blocks.held_out)
        return Check(sum(loss.item() for loss in losses.sums) / max(losses.targets, 1))

    def masked(self, block: Block) -> tuple[Tensor, Tensor]:
        """The tokens as the model sees them, and the targets. They are drawn on the CPU, whatever the device."""
        ids = torch.tensor(block).long()
        inputs, targets = self.masker.torch_mask_tokens(ids, torch.isin(ids, self.special))
        return inputs, targets

    def _losses(self, model: Any, blocks: Sequence[Block]) -> Losses:
        rows = [self.masked(block) for block in blocks]

        def sums() -> Iterator[Tensor]:
            for part in passes([len(block) for block in blocks]):
                inputs = padded([rows[index][0].tolist() for index in part], self.pad, model.device)
                targets = padded([rows[index][1].tolist() for index in part], _NO_TARGET, torch.device("cpu"))
                flat = targets["input_ids"].flatten()
                if len(positions := np.flatnonzero(flat.numpy() != _NO_TARGET)):
                    logits = logits_at(model, inputs, positions)
                    yield torch.nn.functional.cross_entropy(logits, flat[positions].to(model.device), reduction="sum")

        return Losses(sum(int((targets != _NO_TARGET).sum()) for _, targets in rows), sums())
