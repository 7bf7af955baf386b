"""Masked language modelling, as in BERT: of the chosen tokens, 80% are masked, 10% replaced and 10% left."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field

from harness.backends.local.tokenizer import Tokenizer
from harness.batching import by_length, length_grouped
from harness.errors import InputError
from harness.specs.base import Count, Rate, Share
from harness.training.stages.base import PASS_TOKENS, Check, Losses, Objective
from harness.training.stages.text import Blocks, TextStage, TokenBlock
from harness.types import Tokens

if TYPE_CHECKING:
    from torch import Tensor


_NO_TARGET = -100


class MaskedLM(TextStage):
    HEAD = "fill"
    LOADER = "AutoModelForMaskedLM"

    stage: Literal["masked-lm"]
    batch_size: Count = 8
    epochs: Count = 2
    learning_rate: Rate = 1e-4
    held_out: Share = 0.1
    block_size: Annotated[int, Field(ge=8)] = 512
    masking: Share = 0.15

    def check_model(self, tokenizer: Tokenizer, name: str) -> None:
        if tokenizer.profile.family != "encoder" or tokenizer.raw.mask_token_id is None:
            raise InputError(f"masked-lm trains encoders that have a mask token, unlike {name}; use one like BERT")

    def encode(self, text: str, tokenizer: Tokenizer, is_start: bool) -> Tokens:
        return tokenizer.plain([text])[0]

    def cut(self, texts: list[TokenBlock], tokenizer: Tokenizer) -> list[TokenBlock]:
        """A block is one document or a part of one."""
        size = self.block_size - len(tokenizer.wrap([]))
        parts = (tokens[start : start + size] for tokens in texts for start in range(0, len(tokens), size))
        return [np.array(tokenizer.wrap(part.tolist()), np.int32) for part in parts]

    def objective(self, data: Blocks, tokenizer: Tokenizer) -> Objective:
        return MaskedTokens(data, tokenizer, self.masking)


class MaskedTokens:
    def __init__(self, blocks: Blocks, tokenizer: Tokenizer, share: float) -> None:
        from transformers import DataCollatorForLanguageModeling

        self.blocks, self.pad = blocks, tokenizer.raw.pad_token_id or 0
        self.special = tokenizer.raw.all_special_ids
        self.masker = DataCollatorForLanguageModeling(tokenizer.raw, mlm_probability=share)

    def batches(self, size: int, seed: int, epoch: int) -> list[list[int]]:
        return length_grouped(self.blocks.lengths, size, seed, epoch)

    def losses(self, model: Any, batch: Sequence[int]) -> Losses:
        return self._losses(model, [self.blocks.train[index] for index in batch])

    def check(self, model: Any) -> Check:
        import torch

        torch.manual_seed(0)  # Every checkpoint is checked on the same masks.
        losses = self._losses(model, self.blocks.held_out)
        return Check(sum(loss.item() for loss in losses.sums) / max(losses.targets, 1))

    def masked(self, block: TokenBlock) -> tuple["Tensor", "Tensor"]:
        """The tokens as the model sees them, and the targets. They are drawn on the CPU, whatever the device."""
        import torch

        ids = torch.tensor(block).long()
        inputs, targets = self.masker.torch_mask_tokens(ids, torch.isin(ids, torch.tensor(self.special)))
        return inputs, targets

    def _losses(self, model: Any, blocks: Sequence[TokenBlock]) -> Losses:
        import torch

        from harness.backends.local.engine.batching import padded
        from harness.backends.local.engine.calls import logits_at

        rows = [self.masked(block) for block in blocks]

        def sums() -> Iterator["Tensor"]:
            for part in by_length([len(block) for block in blocks], PASS_TOKENS):
                inputs = padded([rows[index][0].tolist() for index in part], self.pad, model.device)
                targets = padded([rows[index][1].tolist() for index in part], _NO_TARGET, torch.device("cpu"))
                flat = targets["input_ids"].flatten()
                if len(positions := np.flatnonzero(flat.numpy() != _NO_TARGET)):
                    logits = logits_at(model, inputs, positions)
                    yield torch.nn.functional.cross_entropy(logits, flat[positions].to(model.device), reduction="sum")

        return Losses(sum(int((targets != _NO_TARGET).sum()) for _, targets in rows), sums())
