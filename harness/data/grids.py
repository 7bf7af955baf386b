"""Rows from delimited text and workbooks, as people save them: the header is found by the columns that a task names."""

import csv
import io
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from harness.data import archives
from harness.data.cells import fold
from harness.errors import InputError, quote, suggest
from harness.specs.sources import TableSource

MAX_CELL_CHARACTERS = 1_000_000
MAX_TITLE_ROWS = 100
_SEPARATORS = ",;\t"

Row = tuple[str, dict[str, Any]]
"""Where a row is, for messages, and its cells."""

Grid = Iterable[tuple[int, Sequence[str]]]


def delimited_rows(
    text: str, name: str, tabs_first: bool, source: TableSource, needed: Collection[str]
) -> Iterator[Row]:
    readings = [_Delimited(text, name, separator, source.quoting) for separator in _SEPARATORS]
    return _under_header(readings[::-1] if tabs_first else readings, name, needed, source.columns)


def workbook_rows(data: bytes, name: str, source: TableSource, needed: Collection[str]) -> Iterator[Row]:
    sheets, wanted = _sheets(data, name), set(map(fold, needed))
    if source.sheet:
        titles = [title for title in sheets if fold(title) == fold(source.sheet)]
        if not titles:
            raise InputError(f"{name}: there is no sheet {quote(source.sheet)}; {suggest(source.sheet, sheets)}")
    else:
        titles = [
            title
            for title, grid in sheets.items()
            if any(source.columns or wanted <= set(map(fold, cells)) for _, cells in _opening(grid))
        ]
    if len(titles) > 1:
        raise InputError(f"{name}: the sheets {', '.join(map(quote, titles))} all hold items; name one with `sheet`")
    return _under_header([sheets[title] for title in titles or sheets], name, needed, source.columns)


@dataclass(frozen=True)
class _Delimited:
    text: str
    name: str
    separator: str
    quoting: bool

    def __iter__(self) -> Iterator[tuple[int, Sequence[str]]]:
        csv.field_size_limit(MAX_CELL_CHARACTERS)
        reader = csv.reader(
            io.StringIO(self.text, newline=None),
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quoting else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )
        start = 1
        try:
            for cells in reader:
                yield start, cells
                start = reader.line_num + 1
        except csv.Error as error:
            if "limit" in str(error):
                raise InputError(
                    f"{self.name}, row {start}: a cell has more than {MAX_CELL_CHARACTERS:,} characters; shorten it"
                ) from None
            raise InputError(
                f'{self.name}, row {start}: a quotation mark is not closed where its cell ends; write "" for a mark '
                "inside a quoted cell, or set `quoting: false` if the file never quotes cells"
            ) from None


def _sheets(data: bytes, name: str) -> dict[str, Grid]:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as zipped:
            if sum(entry.file_size for entry in zipped.infolist()) > archives.MAX_UNPACKED_BYTES:
                raise InputError(f"{name}: more than {archives.MAX_UNPACKED_BYTES:,} bytes unpacked; split it")
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        return {
            sheet.title: [
                (row, ["" if cell is None else str(cell) for cell in cells])
                for row, cells in enumerate(sheet.values, 1)
            ]
            for sheet in book.worksheets
        }
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError):
        raise InputError(f"{name}: this is not a readable .xlsx workbook; save it again") from None


def _opening(grid: Grid) -> Iterator[tuple[int, Sequence[str]]]:
    """The rows among which a header may be. Under the wrong separator, a file may not parse at all."""
    try:
        yield from islice((row for row in grid if any(cell.strip() for cell in row[1])), MAX_TITLE_ROWS)
    except InputError:
        return


def _find_header(grids: Sequence[Grid], name: str, needed: Collection[str]) -> tuple[Grid, int, Sequence[str]]:
    wanted = {fold(column) for column in needed}
    rows = [(grid, number, cells) for grid in grids for number, cells in _opening(grid)]
    if not rows:
        raise InputError(f"{name}: no row could be read; it needs a header and at least one item")
    grid, number, header = min(rows, key=lambda row: (len(wanted - set(map(fold, row[2]))), row[1], -len(row[2])))
    names = [fold(cell) for cell in header]
    for column in needed:
        if fold(column) not in names:
            fix = suggest(column, [cell.strip()[:40] for cell in header if cell.strip()])
            raise InputError(
                f'{name}, row {number}: no column "{column}" in the header; in the task file, {fix} '
                "(a file with no header needs `columns`, and an expression needs {{ }} around it)"
            )
        if names.count(fold(column)) > 1:
            raise InputError(f'{name}, row {number}: two columns are named "{column}"; rename one')
    return grid, number, header


def _under_header(grids: Sequence[Grid], name: str, needed: Collection[str], columns: Sequence[str]) -> Iterator[Row]:
    if columns:
        grid = max(grids, key=lambda grid: sum(len(cells) == len(columns) for _, cells in _opening(grid)))
        start, header = 0, columns
    else:
        grid, start, header = _find_header(grids, name, needed)
    names = [cell.strip() for cell in header]
    while not names[-1]:
        names.pop()
    for number, cells in grid:
        if number <= start or not any(cell.strip() for cell in cells):
            continue
        if isinstance(grid, _Delimited) and (
            extra := next((cell for cell in cells[len(header) :] if cell.strip()), "")
        ):
            raise InputError(
                f"{name}, row {number}: {quote(extra)} is past the last column; put quotes around a cell that holds "
                "the separator"
            )
        yield f"{name}, row {number}", dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))
