"""One row of a table, read through columns and templates."""

import ast
import contextlib
import json
import math
from collections.abc import Iterator
from typing import Any

from harness.data.cells import CellText, fold
from harness.data.grids import MAX_CELL_CHARACTERS, MISSING
from harness.errors import InputError, quote, suggest
from harness.faults import FollowingFault
from harness.specs.templates import TemplateFault, is_template, template


class Row:
    def __init__(self, place: str, cells: dict[str, Any], document: Any) -> None:
        self.place, self.cells, self.document = place, cells, document

    def cell(self, column: str) -> Any:
        if column in self.cells:
            if self.cells[column] is MISSING:
                raise FollowingFault
            return self.cells[column]
        for name, value in self.cells.items():
            if fold(name) == fold(column):
                return value
        raise InputError(f'{self.place}: there is no column "{column}"; {suggest(column, self.cells)}')

    def value(self, source: str, cell_type: type[str] = CellText) -> Any:
        if not is_template(source):
            return self.cell(source)
        compiled = template(source)

        def typed(cell: Any) -> Any:
            return cell_type(cell) if isinstance(cell, str) else cell

        def variable(name: str) -> Any:
            if name not in ("row", "file") or name in self.cells:
                return typed(self.cell(name))
            return self.document if name == "file" else {column: typed(cell) for column, cell in self.cells.items()}

        try:
            return compiled.value({name: variable(name) for name in compiled.variables})
        except TemplateFault as fault:
            raise InputError(f"{self.place}: {quote(source)}: {fault}") from None

    def text(self, source: str) -> str:
        return self._scalar(self.value(source), source)

    def required(self, role: str, source: str) -> str:
        if text := self.text(source):
            return text
        raise InputError(f"{self.place}: the {role} is empty; fill it in, or leave the row out with `filter`")

    def choices(self, sources: tuple[str, ...]) -> tuple[str, ...]:
        if len(sources) > 1:
            choices = [self.text(source) for source in sources]
            while choices and not choices[-1]:
                choices.pop()
        else:
            several = self._several(sources[0])
            if isinstance(several, dict) and any(isinstance(part, list) for part in several.values()):
                raise InputError(f"{self.place}: {quote(sources[0])} holds several lists; pick one in a template")
            choices = [self._scalar(choice, sources[0]) for choice in several]
        if len(choices) < 2 or not all(choices):
            raise InputError(f"{self.place}: an item needs at least two choices, none of them empty")
        return tuple(choices)

    def explanations(self, sources: tuple[str, ...]) -> tuple[str, ...]:
        """From several columns, or from one that holds a text or a list of them."""
        texts = []
        for source in sources:
            value = self.value(source)
            texts += [self._scalar(part, source) for part in (value if isinstance(value, list) else [value])]
        if not any(texts):
            raise InputError(f"{self.place}: it has no explanation or answer; add one, or `filter` the row out")
        return tuple(filter(None, texts))

    def expanded(self, source: str) -> Iterator["Row"]:
        entries = self._several(source)
        for position, (key, value) in enumerate(entries.items() if isinstance(entries, dict) else enumerate(entries)):
            yield Row(self.place, self.cells | {"key": key, "value": value, "position": position}, self.document)

    def _several(self, source: str) -> list[Any] | dict[str, Any]:
        value = self.value(source)
        for parse in (json.loads, ast.literal_eval):  # pandas saves a list as Python writes it.
            with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                value = parse(value) if isinstance(value, str) else value
        if not isinstance(value, list | dict):
            raise InputError(
                f'{self.place}: {quote(source)} is not a list; write it as ["a", "b"], name one column for each '
                "choice, or split it in a template: \"{{ options.split('|') }}\""
            )
        return value

    def _scalar(self, value: Any, source: str) -> str:
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return ""
        if isinstance(value, list | tuple | dict | bytes) or callable(value):
            raise InputError(f"{self.place}: {quote(source)} is not one value; pick a part of it in a template")
        text = str(value).strip()
        if len(text) > MAX_CELL_CHARACTERS:
            raise InputError(
                f"{self.place}: {quote(source)} has more than {MAX_CELL_CHARACTERS:,} characters; shorten it"
            )
        try:
            text.encode()
        except UnicodeEncodeError:
            raise InputError(f"{self.place}: {quote(source)} holds half a character; correct its \\u escapes") from None
        return text
