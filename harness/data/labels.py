"""From the label as a file writes it to the label as a result stores it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from harness.data.tables import fold
from harness.errors import InputError, quote, suggest
from harness.specs.task import Task
from harness.types import Label

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True, slots=True)
class Written:
    place: str
    text: str
    choices: tuple[str, ...]


def _key(text: str) -> str:
    """Spreadsheets and data frames write the label 1 as 1.0."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", fold(text))


def read_labels(task: Task, written: Sequence[Written]) -> list[Label]:
    renamed = {_key(old): new for old, new in task.label_map.items()}
    written = [Written(label.place, renamed.get(_key(label.text), label.text), label.choices) for label in written]
    if task.kind == "choice":
        return list(_choice_labels(task, written))
    known = {_key(name): name for name in task.labels}
    for label in written:
        if known and _key(label.text) not in known:
            fix = suggest(label.text, task.labels)
            raise InputError(f"{label.place}: unknown label {quote(label.text)}; {fix}, or add it to `label_map`")
    if task.kind == "classification":
        return [known[_key(label.text)] for label in written]
    return list(_verification_labels(task, written))


def _verification_labels(task: Task, written: Sequence[Written]) -> list[bool]:
    keys = [_key(label.text) for label in written]
    if task.positive:
        for name in task.positive:
            if _key(name) not in keys:
                raise task.fault(
                    ["positive"], f"no item has the label {quote(name)}; {suggest(name, sorted(set(keys)))}"
                )
        positive = set(map(_key, task.positive))
        return [key in positive for key in keys]
    for label, key in zip(written, keys, strict=True):
        if key not in _TRUTH:
            raise InputError(
                f"{label.place}: the label {quote(label.text)} is not true/false, yes/no or 1/0; correct it, or "
                "list the labels that mean true under `positive`"
            )
    return [_TRUTH[key] for key in keys]


def _as_index(label: Written) -> int | None:
    key = _key(label.text)
    return int(key) if re.fullmatch(r"[0-9]{1,9}", key) and int(key) < len(label.choices) else None


def _as_text(label: Written) -> int | None:
    if label.text in label.choices:
        return label.choices.index(label.text)
    matches = [index for index, choice in enumerate(label.choices) if _key(choice) == _key(label.text)]
    return matches[0] if len(matches) == 1 else None


def _choice_labels(task: Task, written: Sequence[Written]) -> list[int]:
    """A whole task gives its labels one way, as indices or as texts, so that "2" never changes meaning by row."""
    readings = {"index": [_as_index(label) for label in written], "text": [_as_text(label) for label in written]}
    if not task.label_is and readings["index"] != readings["text"] and not any(None in r for r in readings.values()):
        raise task.fault(
            ["fields", "label"],
            "every label is both an index and a choice's text; set `label_is: index` or `label_is: text`",
        )
    way: str = task.label_is or min(readings, key=lambda way: readings[way].count(None))
    for label, index in zip(written, readings[way], strict=True):
        if index is None:
            raise InputError(
                f"{label.place}: the answer {quote(label.text)} is not among its choices "
                f"({', '.join(map(quote, label.choices[:10]))}); give a choice's text or its index from 0, "
                "or translate labels with `label_map`"
            )
    return [index for index in readings[way] if index is not None]
