"""Rows from delimited text and workbooks, as people save them: the header is found by the columns that a task names."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import median_low
from typing import Any

from harness.data import archives
from harness.data.cells import fold
from harness.errors import InputError, quote, suggest
from harness.faults import Faults, FollowingFault
from harness.specs.sources import TableSource

MAX_CELL_CHARACTERS = 1_000_000
MAX_TITLE_ROWS = 100
MISSING = object()
"""The cell of a column that the header lacks."""
_SEPARATORS = ",;\t"

PlacedRow = tuple[str, dict[str, Any]]
"""Where a row is, for messages, and its cells."""

NumberedRows = Iterable[tuple[int, Sequence[str]]]


def delimited_rows(
    text: str, name: str, tabs_first: bool, source: TableSource, needed: Collection[str] | None, faults: Faults
) -> Iterator[PlacedRow]:
    is_stated = "quoting" in source.model_fields_set
    readings = [_Delimited(text, name, separator, source.quoting, is_stated) for separator in _SEPARATORS]
    return _under_header(readings[::-1] if tabs_first else readings, name, needed, source.columns, faults)


def workbook_rows(
    data: bytes, name: str, source: TableSource, needed: Collection[str] | None, faults: Faults
) -> Iterator[PlacedRow]:
    sheets, wanted = _sheets(data, name), set(map(fold, needed or ()))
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
        key = "--sheet" if needed is None else "`sheet`"
        raise InputError(f"{name}: the sheets {', '.join(map(quote, titles))} all hold items; name one with {key}")
    return _under_header([sheets[title] for title in titles or sheets], name, needed, source.columns, faults)


@dataclass(frozen=True)
class _Delimited:
    text: str
    name: str
    separator: str
    quoting: bool
    is_stated: bool
    """Whether the task file says if cells are quoted."""

    def check_quoted_lines(self, number: int, cells: Sequence[str], width: int) -> None:
        """In a file that never quotes, two stray marks would make one cell of all the rows between them."""
        if self.is_stated or not any("\n" in cell and self.separator in cell for cell in cells):
            return
        # A comma that a space follows is that of a sentence.
        separator = "\t" if self.separator == "\t" else f"{self.separator}(?! )"
        lines = list(filter(str.strip, self.separator.join(cells).split("\n")))
        rows = sum(len(re.findall(separator, line)) == width - 1 for line in lines)
        if rows >= 2 and (rows == len(lines) or (self.separator == "\t" and rows * 2 > len(lines))):
            raise InputError(
                f"{self.name}, row {number}: quotation marks make one cell of {len(lines)} lines that look like rows; "
                "set `quoting: false` if the file never quotes cells, or `quoting: true` if that is one cell"
            )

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


def _sheets(data: bytes, name: str) -> dict[str, NumberedRows]:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as zipped:
            if sum(entry.file_size for entry in zipped.infolist()) > archives.MAX_UNPACKED_BYTES:
                raise InputError(f"{name}: more than {archives.MAX_UNPACKED_BYTES:,} bytes unpacked; split it")
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        return {sheet.title: list(_filled_rows(sheet)) for sheet in book.worksheets}
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError):
        raise InputError(f"{name}: this is not a readable .xlsx workbook; save it again") from None


def _filled_rows(sheet: Any) -> Iterator[tuple[int, Sequence[str]]]:
    sheet.reset_dimensions()  # Otherwise one stray cell far away would make every row as wide as that.
    for row, cells in enumerate(sheet.values, 1):
        if any(cell is not None for cell in cells):
            yield row, ["" if cell is None else str(cell) for cell in cells]


def _opening(grid: NumberedRows) -> Iterator[tuple[int, Sequence[str]]]:
    """The rows among which a header may be. Under the wrong separator, a file may not parse at all."""
    try:
        yield from islice((row for row in grid if any(cell.strip() for cell in row[1])), MAX_TITLE_ROWS)
    except InputError:
        return


def _likeliest_header(grids: Sequence[NumberedRows]) -> list[str]:
    """Where no columns are named yet: the first row that fills as many cells as most rows do."""
    best: tuple[int, int, list[str]] = (0, 0, [])
    for grid in grids:
        rows = [[cell for cell in cells if cell.strip()] for _, cells in _opening(grid)]
        widths = Counter(len(cells) for _, cells in _opening(grid))
        usual = median_low(map(len, rows)) if rows else 0
        if usual > 1:  # A data frame's index column has no name, so a header can be one short.
            header = next(cells for cells in rows if len(cells) >= max(usual - 1, 2))
            best = max(best, (max(widths.values()), len(header), header), key=lambda each: each[:2])
    return best[2]


def _find_header(
    grids: Sequence[NumberedRows], name: str, needed: Collection[str], faults: Faults
) -> tuple[NumberedRows, int, Sequence[str]]:
    wanted = {fold(column) for column in needed}
    rows = [(grid, number, cells) for grid in grids for number, cells in _opening(grid)]
    if not rows:
        raise InputError(f"{name}: no row could be read; it needs a header and at least one item")
    grid, number, header = min(rows, key=lambda row: (len(wanted - set(map(fold, row[2]))), row[1], -len(row[2])))
    names = [fold(cell) for cell in header]
    for column in needed:
        if fold(column) not in names:
            fix = suggest(column, [cell.strip()[:40] for cell in header if cell.strip()])
            faults.add(
                InputError(
                    f'{name}, row {number}: no column "{column}" in the header; in the task file, {fix} '
                    "(a file with no header needs `columns`, and an expression needs {{ }} around it)"
                )
            )
        if names.count(fold(column)) > 1:
            faults.add(InputError(f'{name}, row {number}: two columns are named "{column}"; rename one'))
    if wanted and not wanted & set(names):
        raise FollowingFault
    return grid, number, header


def _under_header(
    grids: Sequence[NumberedRows], name: str, needed: Collection[str] | None, columns: Sequence[str], faults: Faults
) -> Iterator[PlacedRow]:
    if needed is None and not (needed := _likeliest_header(grids)):
        raise InputError(f"{name}: no header with two columns or more was found; a task needs text and a label")
    if columns:
        grid = max(grids, key=lambda grid: sum(len(cells) == len(columns) for _, cells in _opening(grid)))
        start, header = 0, columns
    else:
        grid, start, header = _find_header(grids, name, needed, faults)
    names = [cell.strip() for cell in header]
    while not names[-1]:
        names.pop()
    blank = dict.fromkeys(names, "") | {c: MISSING for c in needed if not columns and fold(c) not in map(fold, names)}
    for number, cells in grid:
        if number <= start or not any(cell.strip() for cell in cells):
            continue
        if isinstance(grid, _Delimited):
            grid.check_quoted_lines(number, cells, len(header))
        if isinstance(grid, _Delimited) and (
            extra := next((cell for cell in cells[len(header) :] if cell.strip()), "")
        ):
            faults.add(
                InputError(
                    f"{name}, row {number}: {quote(extra)} is past the last column; put quotes around a cell "
                    "that holds the separator"
                )
            )
            continue
        yield f"{name}, row {number}", blank | dict(zip(names, cells, strict=False))
