"""Guessing what a table's columns are for, from their names and else from their cells."""

import difflib
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import mean
from typing import Any

from harness.data.cells import NO_LABEL, fold, label_key, truth
from harness.errors import InputError

_NAMES = {
    "id": [r"(pair|item|row)?_?(id|idx|uid|guid)", r"\w+_id|nr|no|number|index|#"],
    "group": [r"(group|story|passage|document|doc|cluster)_?id|group"],
    "label": [
        r"(gold_|true_)?labels?|gold|answer_?key",
        r"answer|(correct|right)(_\w+)?|class|target|sentiment|verdict|truth|true|y",
        r"(?!pred)\w+_labels?|stars|rating|category",
    ],
    "choices": [r"choices|options|endings"],
    "choice": [r"(option|choice|ending|answer|opt|alternative|sol|solution)_?[a-h\d]|[a-h]"],
    "distractor": [r"(distractor|incorrect|wrong)(_answer)?_?\d?"],
    "first": [r"premise|context|ctx|passage|story", r"sentence_?[1a]|text_?[1a]?|review|question|goal|sentence"],
    "second": [r"hypothesis|claim|statement|sentence_?[2b]|text_?(2|b|pair)", r"question"],
    "hint": [r".*(explanation|rationale|reason|note|comment|remark|^pred).*"],
}
"""For each role, patterns of column names, the surest first."""
_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["dev", "val", "valid", "validation", "trial"], "dev"),
    **dict.fromkeys(["test", "testing", "holdout"], "test"),
}
_MAX_LABELS = 50


@dataclass
class Guess:
    kind: str = "classification"
    fields: dict[str, str | list[str]] = field(default_factory=dict)
    labels: list[str] = field(default_factory=list)
    doubtful: list[str] = field(default_factory=list)
    """Rare labels that look like typos, or like marks for a missing one."""
    label_map: dict[str, int] = field(default_factory=dict)
    label_is: str | None = None
    split: tuple[str, dict[str, str]] | None = None
    """A column that names each row's split, and its value for each."""
    blanks: list[str] = field(default_factory=list)
    """The needed columns that have empty cells."""
    unused: list[str] = field(default_factory=list)


def guess(rows: Sequence[dict[str, Any]], name: str) -> Guess:
    return _Guesser(rows, name).guess()


def known_names(cells: Iterable[Any]) -> int:
    """How many of a row's cells are usual names of columns, if one of them names the labels."""
    texts = list(map(_text, cells))
    known = {role: _named(role, texts) for role in ("id", "label", "choices", "first", "second")}
    return len({name for names in known.values() for name in names}) if known["label"] else 0


def _named(role: str, columns: Sequence[str]) -> list[str]:
    names = {column: re.sub(r"[\s.-]+", "_", fold(column)) for column in columns}
    return list(dict.fromkeys(c for pattern in _NAMES[role] for c in columns if re.fullmatch(pattern, names[c])))


def _text(cell: Any) -> str:
    return "" if cell is None else json.dumps(cell) if isinstance(cell, list | dict) else str(cell).strip()


def cell_of(column: str) -> str:
    return f"row[{json.dumps(column, ensure_ascii=False)}]"


class _Guesser:
    def __init__(self, rows: Sequence[dict[str, Any]], name: str) -> None:
        self.name, self.found = name, Guess()
        self.cells = {column: [_text(row.get(column)) for row in rows] for column in rows[0] if column.strip()}
        self.free = [column for column, cells in self.cells.items() if any(cells)]

    def named(self, role: str) -> list[str]:
        return _named(role, self.free)

    def values(self, column: str) -> dict[str, str]:
        """Its distinct values, each as it is most often written."""
        counts = Counter(filter(None, self.cells[column]))
        return {label_key(cell): cell for cell in sorted(counts, key=lambda cell: (counts[cell], cell))}

    def take(self, role: str, columns: Sequence[str]) -> str | None:
        if columns:
            self.found.fields[role] = columns[0]
            self.free.remove(columns[0])
        return next(iter(columns), None)

    def guess(self) -> Guess:
        found = self.found
        for column in self.free:
            splits = {_SPLITS.get(key): value for key, value in self.values(column).items()}
            if not found.split and "test" in splits and None not in splits and len(splits) == len(self.values(column)):
                found.split = column, {split: splits[split] for split in ("train", "dev", "test") if split in splits}
                self.free.remove(column)
        self.take("group", [column for column in self.named("group") if all(self.cells[column])])
        self.take("id", [c for c in self.named("id") if len(set(filter(None, self.cells[c]))) == len(self.cells[c])])
        options = self.named("choice") if len(self.named("choice")) > 1 else self.named("choices")[:1]
        self.free = [column for column in self.free if column not in options]
        few = [c for c in reversed(self.free) if 2 <= len(self.values(c)) <= min(_MAX_LABELS, len(self.cells[c]) / 2)]
        label = self.take("label", self.named("label") or sorted(few, key=lambda column: len(self.values(column))))
        if not label:
            columns = ", ".join(self.cells)
            raise InputError(f'{self.name}: none of its columns ({columns}) looks like labels; name that one "label"')
        self.check_header(label)
        if distractors := self.named("distractor"):
            self.free = [column for column in self.free if column not in distractors]
            self.choice(label, [label, *distractors])  # sorted, or the right one would always come first
            found.fields["choices"] = f"{{{{ [{', '.join(map(cell_of, [label, *distractors]))}] | sort }}}}"
        elif options and self.texts():
            self.choice(label, options)
        else:
            self.free += options
            self.labelled(label)
        needed = [column for role, column in found.fields.items() if role in ("label", "text", "hypothesis")]
        found.blanks = [str(column) for column in needed if not all(self.cells[str(column)])]
        found.unused = [column for column in self.free if column not in found.fields.values()]
        return found

    def check_header(self, label: str) -> None:
        is_prose = any(len(column.split()) > 12 for column in self.cells)
        if is_prose or (label_key(label) in self.values(label) and not _named("label", [label])):
            raise InputError(
                f"{self.name}: its first row looks like an item; add a row above it that names the columns"
            )

    def texts(self) -> list[str]:
        """At most two, in the order in which a model is to read them."""
        words = {
            c: mean(len(cell.split()) for cell in self.cells[c] if cell)
            for c in self.free
            if c not in self.named("hint")
        }
        named = list(dict.fromkeys([*self.named("first")[:1], *self.named("second")[:1]]))
        others = [
            c for c in words if c not in named and words[c] >= 3 and len(self.values(c)) > len(self.cells[c]) / 10
        ]
        others = [
            c for c in others if not any(self.cells[c][0] in self.cells[each][0] for each in named)
        ]  # no parts of it
        chosen = [*named, *sorted(others, key=lambda column: -words[column])][:2]
        chosen = chosen or sorted(words, key=lambda column: -words[column])[:1]
        return (
            chosen if len(named) == 2 else sorted(chosen, key=lambda c: (c in self.named("second"), self.free.index(c)))
        )

    def labelled(self, label: str) -> None:
        values, texts = self.values(label), self.texts()
        counts = Counter(label_key(cell) for cell in self.cells[label] if cell)
        usual = [key for key, count in counts.items() if count * 5 > max(counts.values())]
        for key in sorted(counts.keys() - set(usual)):
            if key in NO_LABEL or (not key.isdecimal() and difflib.get_close_matches(key, usual, 1, 0.85)):
                self.found.doubtful.append(values.pop(key))
        if not texts or not 2 <= len(values) <= min(_MAX_LABELS, max(len(self.cells[label]) / 2, 5)):
            problem = f'"{label}" has {len(values):,} different values' if texts else "it has no column of text"
            raise InputError(f"{self.name}: {problem}; a task needs text, and 2 to {_MAX_LABELS} labels or choices")
        if {truth(key) for key in values} == {True, False}:
            self.found.kind = "verification"
            self.found.fields |= zip(("premise", "hypothesis")[-len(texts) :], texts, strict=True)
        else:
            self.found.labels = [key if re.fullmatch(r"-?\d+", key) else values[key] for key in sorted(values)]
            self.found.fields |= zip(("text", "text_pair"), texts, strict=False)

    def listed(self, column: str) -> str:
        """What gives the choices as a list, from one column that holds them all."""
        first = next(filter(None, self.cells[column]))
        if first.startswith("{"):
            return (
                f"{{{{ {cell_of(column)}['text'] }}}}"
                if '"text": [' in first
                else f"{{{{ {cell_of(column)}.values() | list }}}}"
            )
        mark = next((mark for mark in "|;\n" if all(mark in cell for cell in self.cells[column])), None)
        return column if first.startswith("[") or not mark else f"{{{{ {cell_of(column)}.split({json.dumps(mark)}) }}}}"

    def choice(self, label: str, options: list[str]) -> None:
        found, keys = self.found, set(self.values(label))
        found.kind, texts = "choice", self.texts()
        if not texts:
            raise InputError(f"{self.name}: it has no column with a question; a task needs one")
        parts = [f"{{{{ {cell_of(column)} }}}}" for column in texts]
        found.fields["context"] = texts[0] if len(texts) == 1 else "\n".join(parts)
        found.fields["choices"] = options if len(options) > 1 else self.listed(options[0])
        self.free = [column for column in self.free if column not in texts]
        rows = zip(self.cells[label], *(self.cells[column] for column in options), strict=True)
        if len(options) > 1 and all(label_key(answer) in map(label_key, own) for answer, *own in rows if answer):
            found.label_is = "text"
        elif keys <= set(map(fold, options)):
            found.label_map = {column: number for number, column in enumerate(options)}
        elif all(re.fullmatch("[a-h]", key) for key in keys):
            found.label_map = {chr(code).upper(): code - ord("a") for code in range(ord("a"), ord(max(keys)) + 1)}
        elif all(key.isdecimal() for key in keys) and "0" not in keys:
            found.label_map = {str(number + 1): number for number in range(min(max(map(int, keys)), _MAX_LABELS))}
        found.label_is = "index" if found.label_map else found.label_is
