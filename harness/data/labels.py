"""From the label as a file writes it to the label as a result stores it."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from harness.data.cells import NO_LABEL, label_key, truth
from harness.errors import InputError, quote, suggest
from harness.faults import Faults
from harness.specs.task import Task
from harness.types import Label


@dataclass(frozen=True, slots=True)
class Written:
    place: str
    text: str
    choices: tuple[str, ...]


def read_labels(task: Task, written: Sequence[Written], faults: Faults) -> Sequence[Label | None]:
    """None for each that is wrong."""
    renamed = {label_key(old): new for old, new in task.label_map.items()}
    written = [Written(label.place, renamed.get(label_key(label.text), label.text), label.choices) for label in written]
    if task.kind == "choice":
        return _choice_labels(task, written, faults)
    known = {label_key(name): name for name in task.labels}
    for label in written if task.labels else ():
        if label_key(label.text) not in known:
            fix = f"{suggest(label.text, task.labels)}, or add it to `label_map`"
            faults.add(InputError(f"{label.place}: unknown label {quote(label.text)}; {fix}"))
    if task.kind == "verification":
        return _verification_labels(task, written, faults)
    return [
        known.get(label_key(each.text)) if task.labels else known.setdefault(label_key(each.text), each.text)
        for each in written
    ]


def _verification_labels(task: Task, written: Sequence[Written], faults: Faults) -> Sequence[bool | None]:
    keys = [label_key(label.text) for label in written]
    if not task.positive:
        for label in written:
            if truth(label.text) is None:
                fix = "correct it, or list the labels that mean true under `positive`"
                faults.add(
                    InputError(f"{label.place}: the label {quote(label.text)} is not true/false, yes/no or 1/0; {fix}")
                )
        return list(map(truth, keys))
    positive, counts = set(map(label_key, task.positive)), Counter(keys)
    for name in task.positive if written else ():
        if label_key(name) not in counts:
            faults.add(
                task.fault(["positive"], f"no item has the label {quote(name)}; {suggest(name, sorted(counts))}")
            )
    odd = set() if task.labels else {key for key in counts.keys() - positive if _is_no_class(key, positive, counts)}
    for label in (label for label, key in zip(written, keys, strict=True) if key in odd):
        faults.add(
            InputError(
                f"{label.place}: the label {quote(label.text)} would count as false, but looks like a typo or a "
                "missing label; correct it, leave its rows out with `filter`, or list all labels under `labels`"
            )
        )
    return [key in positive for key in keys]


def _is_no_class(key: str, positive: set[str], counts: Counter[str]) -> bool:
    """Whether a label is a mark for "no label" beside two classes, or a rare misspelling of a positive one."""
    if key in NO_LABEL:
        return len(counts) > 2
    close = difflib.get_close_matches(key, positive, 1, 0.85)
    return bool(close) and len(counts) > 2 and not key.endswith(close[0]) and counts[key] * 2 <= counts[close[0]]


def _as_index(label: Written) -> int | None:
    key = label_key(label.text)
    return int(key) if re.fullmatch(r"[0-9]{1,9}", key) and int(key) < len(label.choices) else None


def _as_text(label: Written) -> int | None:
    if label.text in label.choices:
        return label.choices.index(label.text)
    matches = [index for index, choice in enumerate(label.choices) if label_key(choice) == label_key(label.text)]
    return matches[0] if len(matches) == 1 else None


def _choice_labels(task: Task, written: Sequence[Written], faults: Faults) -> Sequence[int | None]:
    """A whole task gives its labels one way, as indices or as texts, so that "2" never changes meaning by row."""
    readings = {"index": [_as_index(label) for label in written], "text": [_as_text(label) for label in written]}
    if not task.label_is and readings["index"] != readings["text"] and not any(None in r for r in readings.values()):
        message = "every label is both an index and a choice's text; set `label_is: index` or `label_is: text`"
        faults.add(task.fault(["fields", "label"], message))
    way: str = task.label_is or min(readings, key=lambda way: readings[way].count(None))
    for label, index in zip(written, readings[way], strict=True):
        if index is None:
            faults.add(
                InputError(
                    f"{label.place}: the answer {quote(label.text)} is not among its choices "
                    f"({', '.join(map(quote, label.choices[:10]))}); give a choice's text or its index from 0, "
                    "or translate labels with `label_map`"
                )
            )
    return readings[way]
