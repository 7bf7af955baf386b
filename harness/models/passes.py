"""Two ways to run a model over many sequences: each shared prefix once, or in plain batches.

Both give a `Pass` for each call of the model, so what reads the output need not know which way was taken.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache

from harness.models.devices import Budget
from harness.models.trie import Indices, Trie
from harness.types import Tokens


@dataclass(frozen=True)
class Pass:
    inputs: dict[str, Any]
    reads: Indices
    """The numbers of the reads that this pass serves. Reads are counted through the sequences, in order."""
    positions: Indices
    """Where each of them is in the output, with batch and time flattened."""


def shared_passes(
    trie: Trie, run: Callable[[Pass], None], budget: Budget, key_limit: int | None, model: Any
) -> Iterator[int]:
    """Run the trie in stretches of consecutive nodes, and yield the length of each.

    A node sees only its ancestors, at their depths as positions. In depth-first order, the ancestors of a stretch that
    lie before it are one path from the root, and that path is all that the key/value cache keeps. So every node is
    computed exactly once, with no padding.
    """
    nodes = np.fromiter((node for reads in trie.reads for node in reads), np.int64)
    order = np.argsort(nodes, kind="stable")
    nodes = nodes[order]
    path = np.zeros(0, np.int64)
    states: list[tuple[Tensor, Tensor]] = []
    on_device = partial(torch.as_tensor, device=model.device)

    def step(start: int, size: int) -> int:
        nonlocal path, states
        stop = min(start + min(size, key_limit - len(path) if key_limit else size), len(trie.tokens))
        keys = np.concatenate([path, np.arange(start, stop)])
        rows = on_device(keys[len(path) :, None])
        hidden = (on_device(keys) > rows) | (rows >= on_device(trie.ends[keys]))
        mask = torch.zeros(hidden.shape, dtype=model.dtype, device=model.device)
        cache = DynamicCache()
        for layer, (key, value) in enumerate(states):
            cache.update(key, value, layer)
        first, last = np.searchsorted(nodes, [start, stop])
        inputs = {
            "input_ids": on_device(trie.tokens[None, start:stop]),
            "position_ids": on_device(trie.depths[None, start:stop]),
            "attention_mask": mask.masked_fill_(hidden, torch.finfo(model.dtype).min)[None, None],
            "past_key_values": cache,
            "use_cache": True,
        }
        run(Pass(inputs, order[first:last], nodes[first:last] - start))
        kept = np.flatnonzero(trie.ends[keys] > stop)
        index = on_device(kept)
        states = [(layer.keys[:, :, index], layer.values[:, :, index]) for layer in cache.layers] if len(kept) else []
        path = keys[kept]
        return stop - start

    start = 0
    while start < len(trie.tokens):
        done = budget.attempt(partial(step, start))
        start += done
        yield done


def length_batches(
    lengths: Sequence[int], run: Callable[[list[int]], None], budget: Budget, can_pad: Callable[[int, int], bool]
) -> Iterator[int]:
    """Call `run` with the indices of each batch, longest first, and yield its number of tokens."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])

    def step(start: int, size: int) -> list[int]:
        longest = lengths[order[start]]
        batch = order[start : start + max(1, size // max(longest, 1))]
        batch = [index for index in batch if lengths[index] == longest or can_pad(lengths[index], longest)]
        run(batch)
        return batch

    start = 0
    while start < len(order):
        batch = budget.attempt(partial(step, start))
        start += len(batch)
        yield sum(lengths[index] for index in batch)


def padded(sequences: Sequence[Sequence[int]], pad: int, device: torch.device, left: bool = False) -> dict[str, Tensor]:
    ids = np.full((len(sequences), max(map(len, sequences))), pad, np.int64)
    mask = np.zeros_like(ids)
    for row, tokens in enumerate(sequences):
        place = slice(ids.shape[1] - len(tokens), None) if left else slice(len(tokens))
        ids[row, place], mask[row, place] = tokens, 1
    return {"input_ids": torch.as_tensor(ids, device=device), "attention_mask": torch.as_tensor(mask, device=device)}


def plain_passes(
    sequences: Sequence[Tokens],
    read_counts: Sequence[int],
    run: Callable[[Pass], None],
    budget: Budget,
    can_pad: Callable[[int, int], bool],
    pad: int,
    device: torch.device,
) -> Iterator[int]:
    """Run each distinct sequence in a batch padded on the right, and yield the tokens of each batch."""
    users: dict[Tokens, list[int]] = {}
    for index, sequence in enumerate(sequences):
        users.setdefault(sequence, []).append(index)
    distinct = list(users)
    read_ends = np.cumsum(read_counts)

    def run_batch(batch: list[int]) -> None:
        width = len(distinct[batch[0]])
        reads, positions = [], []
        for row, number in enumerate(batch):
            for index in users[distinct[number]]:
                back = np.arange(-read_counts[index], 0)
                reads.append(read_ends[index] + back)
                positions.append(row * width + len(distinct[number]) + back)
        inputs = {**padded([distinct[number] for number in batch], pad, device), "use_cache": False}
        run(Pass(inputs, np.concatenate(reads), np.concatenate(positions)))

    return length_batches([len(sequence) for sequence in distinct], run_batch, budget, can_pad)
