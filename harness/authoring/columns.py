"""A table's columns, and the roles that their names point to."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from statistics import mean
from typing import Any

from harness.data.cells import fold, label_key
from harness.specs.templates import is_template

_SENTENCE = r"(sentence|sent|sen|text|zin)"
_NAMES = {
    "id": [r"(pair|item|row)?_?(id|idx|uid|guid)", r"\w+_id|nr|no|number|index|#"],
    "group": [r"(group|story|passage|document|doc|cluster)_?id|group"],
    "label": [
        r"(gold_|true_)?labels?|gold|answer_?key",
        r"answers?|antwoord|(correct|right)(_\w+)?|class|target|sentiment|intent|verdict|truth|true|y",
        r"(?!pred)\w+_labels?|stars|rating|category|completion|continuation",
    ],
    "answer": [r"(\w+_)?answers?|antwoord|target|completion|continuation"],
    "choices": [r"choices|options|endings"],
    "choice": [r"(option|optie|choice|ending|answer|opt|alternative|sol|solution)_?[a-h\d]|[a-h]"],
    "distractor": [r"(distractor|incorrect|wrong)(_answer)?_?\d?"],
    "good": [rf"({_SENTENCE}_?)?(good|grammatical|acceptable|correct|goede?)(_?{_SENTENCE})?"],
    "bad": [rf"({_SENTENCE}_?)?(bad|ungrammatical|unacceptable|incorrect|wrong|foute?)(_?{_SENTENCE})?"],
    "first": [
        r"premise|context|ctx|passage|story",
        r"sentence_?[1a]|text_?[1a]?|review|question|vraag|stem|goal|sentence|prompt",
    ],
    "second": [r"hypothesis|claim|statement|sentence_?[2b]|text_?(2|b|pair)", r"question|vraag|stem"],
    "hint": [r".*(explanation|rationale|reason|note|comment|remark|^pred).*"],
    "source": [r"title|url|source|author|date|file(name)?|lang(uage)?"],
}
"""For each role, patterns of column names, the surest first."""


class Columns:
    """A column goes by its name. One that lies inside another goes by the template that reads it."""

    def __init__(self, rows: Sequence[dict[str, Any]]) -> None:
        flat = [dict(_flattened(row)) for row in rows]
        # A record may lack a key, the first record too.
        names = dict.fromkeys(column for row in flat for column in row if column.strip())
        self.raw = {column: [row.get(column) for row in flat] for column in names}
        self.cells = {column: list(map(_text, cells)) for column, cells in self.raw.items()}
        self.count = len(rows)

    def values(self, column: str) -> dict[str, str]:
        """Its distinct values, each as it is most often written."""
        counts = Counter(filter(None, self.cells[column]))
        return {label_key(cell): cell for cell in sorted(counts, key=lambda cell: (counts[cell], cell))}

    def counts(self, column: str) -> Counter[str]:
        return Counter(label_key(cell) for cell in self.cells[column] if cell)

    def words(self, column: str) -> float:
        return mean(len(cell.split()) for cell in self.cells[column] if cell)

    def share(self, column: str, pattern: str) -> float:
        """The share of its filled cells in which the pattern is found."""
        return mean(bool(re.search(pattern, cell)) for cell in self.cells[column] if cell)

    def first(self, column: str) -> Any:
        return next(raw for raw, cell in zip(self.raw[column], self.cells[column], strict=True) if cell)


def _flattened(row: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for column, cell in row.items():
        holds_item = isinstance(cell, dict) and (named("first", list(cell)) or named("choices", list(cell)))
        if holds_item and not named("choices", [column]) and not named("label", [column]):
            yield from ((expression(f"{cell_of(column)}[{quoted(key)}]"), part) for key, part in cell.items())
        else:
            yield column, cell


def known_names(cells: Iterable[Any]) -> int:
    """How many of a row's cells are usual names of columns, if they name the labels or a pair."""
    texts = list(map(_text, cells))
    known = {role: named(role, texts) for role in ("id", "label", "choices", "first", "second")}
    pair = [*named("good", texts)[:1], *named("bad", texts)[:1]]
    names = {name for own in known.values() for name in own}
    if len(pair) == 2:
        return len(names.union(pair))
    return len(names) if known["label"] else 0


def named(role: str, columns: Sequence[str]) -> list[str]:
    names = {c: re.sub(r"[\s.-]+", "_", fold(re.sub(r'^\{\{ .*\["(.*)"\] \}\}$', r"\1", c))) for c in columns}
    return list(dict.fromkeys(c for pattern in _NAMES[role] for c in columns if re.fullmatch(pattern, names[c])))


def _text(cell: Any) -> str:
    if isinstance(cell, list | dict):
        return json.dumps(cell, default=str)
    return "" if cell is None else str(cell).strip()


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def cell_of(column: str) -> str:
    """What stands for the column's cell in a template."""
    return column.strip("{} ") if is_template(column) else f"row[{quoted(column)}]"


def expression(source: str) -> str:
    return f"{{{{ {source} }}}}"
