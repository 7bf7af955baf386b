"""What is likely a slip in a task's data, though the task can be run with it."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

from harness.data.cells import NO_LABEL, SPREADSHEET_ERRORS, fold
from harness.tasks.dataset import Dataset
from harness.types import Example

IDS_SHOWN = 5
_MAX_COMPARED = 200


def doubtful_labels(counts: Counter[str]) -> list[str]:
    """The labels that look like marks for a missing one, or like a commoner label mistyped."""
    most, usual = max(counts.values(), default=0), counts.most_common(_MAX_COMPARED)
    # On a scale from -1 to 1, -1 is a class. Beside 0, 1 and 2 it is not, however common it is.
    is_off_scale = "2" in counts and "0" in counts and "-2" not in counts

    def is_doubtful(key: str) -> bool:
        if key in NO_LABEL:
            return counts[key] * 5 <= most or key in SPREADSHEET_ERRORS or (key == "-1" and is_off_scale)
        return any(_is_slip(key, counts[key], other, count) for other, count in usual if count > counts[key])

    return sorted(filter(is_doubtful, counts))


def _is_slip(key: str, count: int, usual: str, usual_count: int) -> bool:
    if _bare(key) == _bare(usual):
        return True
    if count * 5 > usual_count or re.findall(r"\d+", key) != re.findall(r"\d+", usual) or key.isdecimal():
        return False
    # A label that is another with a prefix, such as "irrelevant", is its opposite.
    if key.endswith(usual) or usual.endswith(key):
        return abs(len(key) - len(usual)) == 1 and min(len(key), len(usual)) > 2
    return sorted(key) == sorted(usual) or difflib.SequenceMatcher(None, key, usual).ratio() >= 0.85


def _bare(key: str) -> str:
    key = unicodedata.normalize("NFKC", key)
    return re.sub(r"(?<=[^\W\d])[\s_-]+(?=\w)", "", key.strip(".,;:!'\"“” ")) or key


def slips(dataset: Dataset) -> Iterator[str]:
    """A sentence for each sort of slip that the items have."""
    examples = list(chain(*dataset.splits.values()))
    found = {
        "have the same text as an item with another label": _contradicting(dataset, examples),
        "list an option twice, and either of the two counts as that option": [
            example for example in examples if len(set(example.item.choices)) < len(example.item.choices)
        ],
    }
    for example in examples:
        for text in dict.fromkeys([*example.item.texts.values(), *example.item.choices]):
            if fold(text) in SPREADSHEET_ERRORS:
                found.setdefault(f'hold "{text}", which is likely a spreadsheet\'s error', []).append(example)
    for what, own in found.items():
        if own:
            ids = ", ".join(example.item.id for example in own[:IDS_SHOWN])
            yield f"{len(own):,} item(s) {what}; see the ids {ids}"


def _contradicting(dataset: Dataset, examples: Sequence[Example]) -> list[Example]:
    """Letter case, spacing and the order of options make no other text."""
    alike = defaultdict(list)
    for example in examples:
        item = example.item
        texts = [*item.texts.values(), *sorted(item.choices), *map(str, item.requests)]
        alike[tuple(" ".join(fold(text).split()) for text in texts)].append(example)
    return [
        example
        for twins in alike.values()
        if len({fold(dataset.task.label_text(twin.item, twin.label)) for twin in twins}) > 1
        for example in twins
    ]
