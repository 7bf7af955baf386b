"""Two ways to run a model over many sequences: each shared prefix once, or in plain batches.

Both give a `Pass` for each call of the model, so what reads the output need not know which way was taken.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache

from harness.backends.local.devices import Budget, on_device
from harness.backends.local.engine.trie import Forest, Indices
from harness.batching import fill, longest_first
from harness.types import Tokens


@dataclass(frozen=True)
class Pass:
    inputs: dict[str, Any]
    reads: Indices
    """The numbers of the reads that this pass serves. Reads are counted through the sequences, in order."""
    positions: Indices
    """Where each of them is in the output, with batch and time flattened."""


def shared_passes(
    forest: Forest, run: Callable[[Pass], None], budget: Budget, key_limit: int | None, model: Any
) -> Iterator[int]:
    """Run the lanes side by side, in stretches of consecutive nodes, and yield the tokens of each pass.

    A node sees only its ancestors, at their depths as positions. In depth-first order, the ancestors of a stretch that
    lie before it are one path from the root, and that path is all that the key/value cache keeps. So a lane computes
    each of its nodes once, and attention spans one stretch and one path however large the pass is.
    """
    lanes, length = forest.tokens.shape
    order = np.argsort(forest.read_nodes, kind="stable")
    nodes = forest.read_nodes[order]
    paths = np.zeros((lanes, 0), np.int64)  # -1 where a lane's is shorter than the longest
    states: list[tuple[Tensor, Tensor]] = []
    send = partial(on_device, device=model.device)

    def step(start: int, tokens: int) -> int:
        nonlocal paths, states
        size = min(max(1, tokens // lanes), budget.stretch, key_limit - paths.shape[1] if key_limit else length)
        stop = min(start + size, length)
        keys = np.hstack([paths, np.broadcast_to(np.arange(start, stop), (lanes, stop - start))])
        ends = np.where(keys < 0, 0, np.take_along_axis(forest.ends, keys, 1))
        rows = torch.arange(start, stop, device=model.device)[:, None]
        hidden = (send(keys)[:, None] > rows) | (rows >= send(ends)[:, None])
        mask = torch.zeros(hidden.shape, dtype=model.dtype, device=model.device)
        cache = DynamicCache()
        for layer, (key, value) in enumerate(states):
            cache.update(key, value, layer)
        inputs = {
            "input_ids": send(forest.tokens[:, start:stop]),
            "position_ids": send(forest.depths[:, start:stop]),
            "attention_mask": mask.masked_fill_(hidden, torch.finfo(model.dtype).min)[:, None],
            cache_argument(model): cache,
            "use_cache": True,
        }
        reads = order[slice(*np.searchsorted(nodes, [start, stop]))]
        run(Pass(inputs, reads, forest.read_lanes[reads] * (stop - start) + forest.read_nodes[reads] - start))
        is_open = ends > stop
        kept = np.argsort(~is_open, axis=1, kind="stable")[:, : is_open.sum(1).max()]
        index = send(np.arange(lanes)[:, None]), slice(None), send(kept)
        pairs = [(layer.keys, layer.values) for layer in cache.layers] if kept.size else []
        states = [(key[index].transpose(1, 2), value[index].transpose(1, 2)) for key, value in pairs]
        paths = np.take_along_axis(np.where(is_open, keys, -1), kept, 1)
        return stop - start

    start = 0
    while start < length:
        done = budget.attempt(partial(step, start))
        start += done
        yield done * lanes


def length_batches(
    lengths: Sequence[int], run: Callable[[list[int]], None], budget: Budget, can_pad: Callable[[int, int], bool]
) -> Iterator[int]:
    """Call `run` with the indices of each batch, longest first, and yield its number of tokens."""
    order = longest_first(lengths)

    def step(start: int, size: int) -> list[int]:
        longest = lengths[order[start]]
        batch = fill(order, start, lengths, size)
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
    return {"input_ids": on_device(ids, device), "attention_mask": on_device(mask, device)}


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


def accepts(model: Any, argument: str) -> bool:
    return argument in inspect.signature(model.forward).parameters


def cache_argument(model: Any) -> str:
    """transformers renames it within version 5."""
    return "cache" if accepts(model, "cache") and not accepts(model, "past_key_values") else "past_key_values"
