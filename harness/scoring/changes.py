"""Which predictions and items changed between two results on the same items."""

from collections.abc import Sequence
from statistics import fmean

from harness.kinds.metrics import Definition
from harness.results.format import Prediction
from harness.scoring.summary import grouped

_DECIMALS = 3
"""Beyond these, a value depends on the machine."""


def changed_predictions(before: Sequence[Prediction], after: Sequence[Prediction]) -> int:
    return max(_unmatched(before, after), _unmatched(after, before))


def _unmatched(rows: Sequence[Prediction], others: Sequence[Prediction]) -> int:
    """A prediction must equal that of the same seed; or, where the other side lacks that seed, that of any."""
    by_seed = {(row.id, row.seed): _answer(row) for row in others}
    given = {(item, answer) for (item, _), answer in by_seed.items()}
    return sum(
        by_seed[row.id, row.seed] != _answer(row)
        if (row.id, row.seed) in by_seed
        else (row.id, _answer(row)) not in given
        for row in rows
    )


def _answer(row: Prediction) -> object:
    """A result holds no written text, but what was counted in it changes with it."""
    values = frozenset((name, round(value, _DECIMALS)) for name, value in (row.values or {}).items())
    ngrams = row.readings[row.source].ngrams if row.readings and row.source else None
    return row.prediction, row.prediction_norm, values, ngrams


def flipped_items(
    before: Sequence[Prediction], after: Sequence[Prediction], metric: Definition
) -> tuple[list[str], list[str]]:
    """The ids of the items that the metric now finds better, on average over seeds, and of those now worse."""
    old, new = (
        {item: fmean(map(metric.merit, seeds)) for item, seeds in grouped(rows, lambda row: row.id).items()}
        for rows in (before, after)
    )
    changes = {item: round(new[item] - old[item], _DECIMALS) for item in old}
    return [item for item in old if changes[item] > 0], [item for item in old if changes[item] < 0]
