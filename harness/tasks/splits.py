"""Seeded splits that never cut through a group."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from harness.hashing import digest
from harness.kinds.base import Task
from harness.specs.task import Cut, Pool
from harness.types import Example, Label, SplitName

Stratum = tuple[str | None, Label | None]
"""A slice value and a label, each as far as the cut cares about it."""


def shuffled_groups(examples: Iterable[Example], seed: object) -> list[list[Example]]:
    """The groups in an order that depends only on the seed and their names, not on the order of the rows."""
    groups: defaultdict[str, list[Example]] = defaultdict(list)
    for example in examples:
        groups[example.item.group].append(example)
    return [
        sorted(groups[name], key=lambda example: digest(seed, example.item.id))
        for name in sorted(groups, key=lambda name: digest(seed, name))
    ]


def cut_splits(task: Task, pools: dict[Pool, list[Example]]) -> dict[SplitName, list[Example]]:
    remaining = {pool: shuffled_groups(examples, task.splits.seed) for pool, examples in pools.items()}
    splits: dict[SplitName, list[Example]] = {}
    for name, (pool, cut) in sorted(task.cuts.items(), key=lambda entry: entry[1][1].size is None):
        groups = remaining[pool]
        try:
            if cut.size:
                size = int(cut.size) if cut.size >= 1 else max(1, round(cut.size * len(pools[pool])))
                chosen, remaining[pool] = _draw(groups, cut, size)
            else:
                chosen, remaining[pool] = [example for group in groups for example in group], []
            if not chosen:
                raise ValueError("no items are left for it")
        except ValueError as error:
            raise task.fault(["splits", name, "size"], f"{error}; ask for fewer") from None
        ids = {example.item.id for example in chosen}
        splits[name] = [example for example in pools[pool] if example.item.id in ids]
    for name in ("dev", "train"):
        if name in splits and task.cuts[name][1].disjoint:
            taken = {e.item.group for other, split in splits.items() if other not in (name, "train") for e in split}
            splits[name] = [example for example in splits[name] if example.item.group not in taken]
            if not splits[name]:
                raise task.fault(["splits", name, "disjoint"], "all of its groups are in another split; check `group`")
    return splits


def _draw(groups: Sequence[list[Example]], cut: Cut, size: int) -> tuple[list[Example], list[list[Example]]]:
    """Take groups until every cell has its share. Return the split's items and the groups not taken."""

    def cell(example: Example) -> Stratum:
        return example.slices[cut.within] if cut.within else None, example.label if cut.balance else None

    quotas = _quotas(Counter(cell(example) for group in groups for example in group), size)
    lacking, taken, left = quotas.copy(), [], []
    for group in groups:
        if any(lacking[cell(example)] > 0 for example in group):
            lacking.subtract(map(cell, group))
            taken.append(group)
        else:
            left.append(group)
    if not cut.balance:
        return [example for group in taken for example in group], left
    # Each cell is filled one item a group at a time, so that a group's name says little about the label.
    turns = []
    for group in taken:
        seen: Counter[Stratum] = Counter()
        for example in group:
            seen[cell(example)] += 1
            turns.append((seen[cell(example)], example))
    chosen = []
    for _, example in sorted(turns, key=lambda turn: turn[0]):
        if quotas[cell(example)] > 0:
            quotas[cell(example)] -= 1
            chosen.append(example)
    return chosen, left


def _quotas(available: Counter[Stratum], size: int) -> Counter[Stratum]:
    """Equal numbers of each label; slices in proportion to how many such items they can give."""
    labels = {label for _, label in available}
    room = {
        part: min(available[part, label] for label in labels) for part in sorted({p for p, _ in available}, key=str)
    }
    each, total = size // max(len(labels), 1), sum(room.values())
    if not 0 < each <= total:
        raise ValueError(f"{size} items are asked for, but {total * len(labels)} are left to draw from")
    shares = {part: each * count // total for part, count in room.items()}
    for part in sorted(room, key=lambda part: -(each * room[part] % total))[: each - sum(shares.values())]:
        shares[part] += 1
    return Counter({(part, label): share for part, share in shares.items() for label in labels})
