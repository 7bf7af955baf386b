"""Nucleus sampling in which a row's draws depend only on its own seed."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

_BLOCK = 256


def next_tokens(logits: Tensor, top_p: float | None, generators: Sequence[np.random.Generator]) -> Tensor:
    """The likeliest token of each row, or a draw from the fewest likeliest tokens that hold `top_p` of the mass.

    A draw from all tokens is repeated until it lies in the nucleus, which needs no sorting. Draws use the Gumbel-max
    trick, first for a block of tokens and then within it. Unlike a search in cumulative sums, that is almost never
    changed by the rounding differences between one batch and another.
    """
    if top_p is None:
        return logits.argmax(-1)
    chances = torch.nn.functional.pad(logits.float().softmax(-1), (0, -logits.shape[1] % _BLOCK))
    tokens = torch.zeros(len(logits), dtype=torch.long, device=logits.device)
    pending = torch.arange(len(logits), device=logits.device)
    while len(pending):
        blocks = chances.view(len(pending), -1, _BLOCK)
        draws = [generators[row].standard_exponential(blocks.shape[1] + _BLOCK) for row in pending.tolist()]
        noise = torch.as_tensor(np.array(draws, np.float32), device=logits.device).clamp_min(1e-30)
        rows = torch.arange(len(pending), device=logits.device)
        block = (blocks.sum(-1) / noise[:, _BLOCK:]).argmax(-1)
        drawn = block * _BLOCK + (blocks[rows, block] / noise[:, :_BLOCK]).argmax(-1)
        tokens[pending] = drawn
        likelier = chances.where(chances > chances[rows, drawn, None], 0)
        outside = likelier.sum(-1) >= top_p
        pending, chances = pending[outside], likelier[outside]
    return tokens
