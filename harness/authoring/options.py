"""How a table gives each item's options, and which of them is right."""

import ast
import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.authoring.columns import Columns, cell_of, expression, quoted
from harness.data.cells import NO_LABEL, fold, label_key

_MAX_OPTIONS = 50
UNDECIDED = "text or index"
"""No value that `label_is` takes, so that the user has to choose."""


@dataclass
class Options:
    choices: str | list[str]
    label: str
    label_map: dict[str, int] = field(default_factory=dict)
    label_is: str | None = None


def guess_options(table: Columns, label: str, columns: Sequence[str]) -> Options:
    """`columns` are one for each option, or one that holds them all."""
    if len(columns) > 1:
        # The answer 2 means option2, wherever that column stands.
        columns = sorted(columns, key=lambda column: re.findall(r"[^\W_]", fold(column))[-1])
        found = Options(list(columns), label)
        rows = [list(filter(None, own)) for own in zip(*(table.cells[column] for column in columns), strict=True)]
    elif keyed := _keyed(table, label, columns[0]):
        return keyed
    else:
        source, rows = _listed(table, columns[0])
        found = Options(source, label)
    answers = [
        (label_key(answer), list(map(label_key, own))) for answer, own in zip(table.cells[label], rows, strict=True)
    ]
    answers = [(answer, own) for answer, own in answers if answer in own or (answer and answer not in NO_LABEL)]
    positions = _positions([answer for answer, _ in answers], columns)
    if all(answer in own for answer, own in answers):
        places = [(positions.get(answer, len(own)), answer, own) for answer, own in answers]
        are_positions = all(place < len(own) for place, _, own in places)
        found.label_is = "text"
        if are_positions and any(own[place] != answer for place, answer, own in places):
            found.label_is = UNDECIDED
    elif positions:
        found.label_is = "index"
        written = {fold(column): column for column in columns}
        if "0" not in positions:
            found.label_map = {written.get(key, key.upper()): place for key, place in positions.items()}
    return found


def _positions(answers: Sequence[str], columns: Sequence[str]) -> dict[str, int]:
    """The position that each answer would stand for, if most are names of columns, letters or numbers."""

    def if_most_are(pattern: str) -> set[str]:
        # A few faulty cells are to be named themselves, and not to spoil the reading of the others.
        matching = [answer for answer in answers if re.fullmatch(pattern, answer)]
        return set(matching) if len(matching) >= 0.8 * len(answers) else set()

    if if_most_are("|".join(re.escape(fold(column)) for column in columns)):
        return {fold(column): number for number, column in enumerate(columns)}
    if letters := if_most_are("[a-z]"):
        return {chr(code): code - ord("a") for code in range(ord("a"), ord(max(letters)) + 1)}
    if numbers := if_most_are("[0-9]{1,2}"):
        first = 0 if "0" in numbers else 1
        return {str(number): number - first for number in range(first, min(max(map(int, numbers)), _MAX_OPTIONS) + 1)}
    return {}


def _keyed(table: Columns, label: str, column: str) -> Options | None:
    """Options that carry their own keys, as in ARC, where some items count A to D and others 1 to 4."""
    first, cell = table.first(column), cell_of(column)
    if isinstance(first, dict) and isinstance(first.get("text"), list):
        texts, keys, has_keys = f'{cell}["text"]', f'{cell}["label"]', "label" in first
    elif isinstance(first, list) and first and isinstance(first[0], dict) and "text" in first[0]:
        texts, keys, has_keys = f'{cell} | pluck("text")', f'({cell} | pluck("label"))', "label" in first[0]
    elif isinstance(first, dict):
        texts, keys, has_keys = f"{cell}.values() | list", f"({cell} | list)", True
    else:
        return None
    written = " ".join(table.cells[column])
    is_key = all(len(answer) <= 2 and quoted(answer) in written for answer in table.values(label).values())
    if has_keys and is_key:
        return Options(expression(texts), expression(f"{keys}.index({cell_of(label)} | string)"), label_is="index")
    return None


def _listed(table: Columns, column: str) -> tuple[str, list[list[str]]]:
    """What gives the options as a list, and each row's options."""
    first, cell, cells = table.first(column), cell_of(column), table.cells[column]
    if isinstance(first, dict):
        source = expression(f'{cell}["text"]' if isinstance(first.get("text"), list) else f"{cell}.values() | list")
    elif isinstance(first, list) and first and isinstance(first[0], dict):
        source = expression(f'{cell} | pluck("text")')
    elif isinstance(first, str) and not first.strip().startswith("["):
        if mark := next((mark for mark in "|;\n" if all(mark in each for each in cells)), None):
            return expression(f"{cell}.split({quoted(mark)})"), [each.split(mark) for each in cells]
        source = column
    else:
        source = column
    return source, list(map(_option_texts, table.raw[column]))


def _option_texts(cell: Any) -> list[str]:
    with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        cell = ast.literal_eval(cell) if isinstance(cell, str) else cell
    if isinstance(cell, dict):
        cell = cell["text"] if isinstance(cell.get("text"), list) else list(cell.values())
    return (
        [str(each.get("text") if isinstance(each, dict) else each) for each in cell] if isinstance(cell, list) else []
    )
