"""Putting texts into batches, for scoring and for training."""

from collections.abc import Iterator, Sequence

from harness.hashing import digest

_BATCHES_SORTED_TOGETHER = 50


def longest_first(lengths: Sequence[int]) -> list[int]:
    return sorted(range(len(lengths)), key=lambda index: -lengths[index])


def fill(order: Sequence[int], start: int, lengths: Sequence[int], tokens: int) -> list[int]:
    """The next texts of that order, as many as stay within `tokens` when padded to the first."""
    return list(order[start : start + max(1, tokens // max(lengths[order[start]], 1))])


def by_length(lengths: Sequence[int], tokens: int) -> Iterator[list[int]]:
    order, start = longest_first(lengths), 0
    while start < len(order):
        yield (batch := fill(order, start, lengths, tokens))
        start += len(batch)


def shuffled(count: int, *seed: object) -> list[int]:
    return sorted(range(count), key=lambda index: digest(*seed, index))


def in_groups(order: list[int], size: int) -> list[list[int]]:
    return [order[first : first + size] for first in range(0, len(order), size)]


def length_grouped(lengths: Sequence[int], size: int, seed: int, epoch: int) -> list[list[int]]:
    """Batches of like lengths, so that little is padding, in a random order."""
    pools = in_groups(shuffled(len(lengths), seed, epoch), size * _BATCHES_SORTED_TOGETHER)
    batches = [batch for pool in pools for batch in in_groups(sorted(pool, key=lengths.__getitem__), size)]
    return [batches[index] for index in shuffled(len(batches), seed, epoch, "batches")]
