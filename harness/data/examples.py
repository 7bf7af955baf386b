"""From rows to examples, as the task's `fields`, `filter`, `expand` and `slices` say."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from harness.data.cells import Cell, Flag, fold, label_key, truth
from harness.data.giveaways import without_answer
from harness.data.labels import Written, read_labels
from harness.data.tables import read_table
from harness.errors import InputError, quote, suggest
from harness.hashing import digest
from harness.specs.sources import TableSource
from harness.specs.task import TEXT_ROLES, Pool, Task
from harness.specs.templates import TemplateFault, is_template, template
from harness.types import Example, Item, Progress

Fields = dict[str, tuple[str, ...]]

_OPTIONAL_TEXTS = ("premise", "text_pair", "context")
_EXPANDED = ("key", "value", "position")


@dataclass(frozen=True)
class Pools:
    examples: dict[Pool, list[Example]]
    filtered: int


class _Row:
    """One row, read through columns and templates."""

    def __init__(self, place: str, cells: dict[str, Any], document: Any) -> None:
        self.place, self.cells, self.document = place, cells, document

    def cell(self, column: str) -> Any:
        if column in self.cells:
            return self.cells[column]
        for name, value in self.cells.items():
            if fold(name) == fold(column):
                return value
        raise InputError(f'{self.place}: there is no column "{column}"; {suggest(column, self.cells)}')

    def value(self, source: str, cell_type: type[str] = Cell) -> Any:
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
            choices = [self._scalar(choice, sources[0]) for choice in self._several(sources[0])]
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
            raise InputError(f"{self.place}: it has no explanation; fill one in, or leave the row out with `filter`")
        return tuple(filter(None, texts))

    def expanded(self, source: str) -> Iterator["_Row"]:
        entries = self._several(source)
        for position, (key, value) in enumerate(entries.items() if isinstance(entries, dict) else enumerate(entries)):
            yield _Row(self.place, self.cells | {"key": key, "value": value, "position": position}, self.document)

    def _several(self, source: str) -> list[Any] | dict[str, Any]:
        value = self.value(source)
        try:
            value = json.loads(value) if isinstance(value, str) else value
        except (ValueError, RecursionError):
            value = None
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
        try:
            text.encode()
        except UnicodeEncodeError:
            raise InputError(f"{self.place}: {quote(source)} holds half a character; correct its \\u escapes") from None
        return text


def read_pools(task: Task, progress: Progress) -> Pools:
    drafts: list[tuple[Pool, Example]] = []
    labels: list[Written] = []
    filtered = 0
    is_taken: dict[str, bool] = {}  # for each row of a source with `where`, whether any pool takes it
    for pool, sources in task.data.items():
        places: dict[str, str] = {}
        rows = ((task.fields_of(s), row) for s in sources for row in _rows(task, s, is_taken, progress))
        for number, (fields, row) in enumerate(rows, 1):
            if task.filter and not _passes(row, task.filter):
                filtered += 1
                continue
            example = _example(task, fields, row, f"{pool}-{number}")
            if task.hide_answers and not example.explanations:
                filtered += 1
                continue
            if example.item.id in places:
                raise InputError(
                    f"{row.place}: the id {quote(example.item.id)} is also that of {places[example.item.id]}; make "
                    "ids unique, or leave `id` out of `fields`"
                )
            places[example.item.id] = row.place
            labels.append(Written(row.place, str(example.label), example.item.choices))
            drafts.append((pool, example))
        if not places:
            raise task.fault(["data", pool], "it gives no items; check the file, `where` and `filter`")
    lone_group = "group" not in task.fields and len({example.item.group for _, example in drafts}) == 1
    examples: dict[Pool, list[Example]] = {pool: [] for pool in task.data}
    for (pool, example), label in zip(drafts, read_labels(task, labels), strict=True):
        item = example.item
        if lone_group:  # one instruction before every item does not make them one group
            item = Item(item.id, digest(item.texts, sorted(item.choices))[:12], item.texts, item.choices)
        examples[pool].append(Example(item, label, example.slices, example.explanations))
    return Pools(examples, filtered + sum(not taken for taken in is_taken.values()))


def _example(task: Task, fields: Fields, row: _Row, default_id: str) -> Example:
    """Its label is still as the file writes it."""
    item, label = _item(task, fields, row, default_id), row.required("label", fields["label"][0])
    slices = {name: _textless(task, source, row.text(source), 6) for name, source in task.slices.items()}
    explanations = row.explanations(fields["explanations"]) if task.kind == "explanation" else ()
    if task.hide_answers:
        explanations = tuple(filter(None, (without_answer(text, label) for text in explanations)))
    return Example(item, label, slices, explanations)


def _rows(task: Task, source: TableSource, is_taken: dict[str, bool], progress: Progress) -> Iterator[_Row]:
    table = read_table(source, _needed_columns(task, source), progress)
    for place, cells in table.rows:
        row = _Row(place, cells | source.constants, table.document)
        if source.where:
            matches = all(label_key(row.text(column)) == label_key(value) for column, value in source.where.items())
            is_taken[place] = matches or is_taken.get(place, False)
            if not matches:
                continue
        yield from row.expanded(task.expand) if task.expand else [row]


def _needed_columns(task: Task, source: TableSource) -> list[str]:
    sources = [
        *(s for sources in task.fields_of(source).values() for s in sources),
        *task.slices.values(),
        *source.where,
        task.filter,
        task.expand,
    ]
    names = [name for s in sources if s for name in (sorted(template(s).variables) if is_template(s) else [s])]
    supplied = {*source.constants, *(_EXPANDED if task.expand else ())}
    supplied |= {"row", "file"} - set(sources)
    return [name for name in dict.fromkeys(names) if name not in supplied]


def _passes(row: _Row, condition: str) -> bool:
    value = row.value(condition, Flag)
    passes = truth(value) if isinstance(value, str) and value.strip() else bool(value) and not isinstance(value, str)
    if passes is None:
        raise InputError(
            f"{row.place}: the `filter` gives {quote(value)}, which is not true/false, yes/no or 1/0; write it as a "
            "comparison, such as \"{{ column != '' }}\""
        )
    return passes


def _item(task: Task, columns: Fields, row: _Row, default_id: str) -> Item:
    fields = {role: sources[0] for role, sources in columns.items()}
    texts = {
        role: ""
        if role not in fields
        else row.text(fields[role])
        if role in _OPTIONAL_TEXTS
        else row.required(role, fields[role])
        for role in TEXT_ROLES[task.kind]
    }
    choices = row.choices(columns["choices"]) if task.kind == "choice" else ()
    names = {"id": default_id, "group": digest(next(filter(None, texts.values()), sorted(choices)))[:12]}
    for role in names.keys() & fields.keys():
        names[role] = _textless(task, fields[role], row.required(role, fields[role]), 2)
    return Item(names["id"], names["group"], texts, choices)


def _textless(task: Task, source: str, value: str, max_words: int) -> str:
    """Ids, groups and slice values go into results, which hold no data set text. So text is stored as its hash."""
    is_text = any(source in task.fields.get(role, ()) for role in (*TEXT_ROLES[task.kind], "choices", "explanations"))
    return digest(value)[:12] if is_text or len(value.split()) > max_words or len(value.encode()) > 64 else value
