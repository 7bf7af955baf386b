"""The rows of an items page, which only local runs have."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.results.format import RANDOM, Prediction
from harness.results.store import read_predictions
from harness.site.entries import Entry
from harness.site.task_views import label_text
from harness.types import Item, Label

MAX_ITEMS = 10_000


@dataclass(frozen=True, slots=True)
class ItemLine:
    item: Item
    label: str
    prediction: str
    is_right: bool
    score: float | None
    notes: str


def item_lines(entry: Entry, items: Sequence[Item]) -> list[ItemLine]:
    """The first seed's predictions. A choice's score is the log-probability of the option that was picked."""
    by_id, seed = {item.id: item for item in items}, entry.result.seeds[0]
    rows = [row for row in read_predictions(entry.folder, entry.result) if row.seed == seed and row.id in by_id]
    return [
        ItemLine(
            by_id[row.id],
            _shown(by_id[row.id], row.label, is_label=True),
            "" if _is_unjudged(row) else _shown(by_id[row.id], row.prediction),
            _is_unjudged(row) or row.prediction == row.label,
            _score(row),
            ", ".join(["shortened"] * row.truncated + ["tied"] * row.tied),
        )
        for row in rows[:MAX_ITEMS]
    ]


def _is_unjudged(row: Prediction) -> bool:
    return bool(row.readings) and row.prediction is None


def _score(row: Prediction) -> float | None:
    if row.readings and row.source:
        own = row.readings[row.source]
        return ((row.readings[RANDOM].bits or 0) - (own.bits or 0)) / own.tokens
    return max(row.scores) if row.scores else row.score


def _shown(item: Item, label: Label | None, is_label: bool = False) -> str:
    if "target" in item.texts:
        return item.texts["target"] if is_label else item.texts.get("reply", "")
    return item.choices[label] if isinstance(label, int) and 0 <= label < len(item.choices) else label_text(label)
