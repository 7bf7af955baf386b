"""Rows from a task's sources. Cells keep the text that was written: nothing is guessed to be a number or missing."""

import csv
import io
import json
import os
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, get_args

from harness.data import archives
from harness.data.fetch import fetch
from harness.data.generators import GENERATORS
from harness.errors import HarnessError, InputError, first_line, quote, suggest
from harness.files import cache_root, decode
from harness.specs.sources import HubDataset, TableFormat, TableSource
from harness.types import Progress

MAX_CELL_CHARACTERS = 1_000_000
MAX_TITLE_ROWS = 100
_SEPARATORS = ",;\t"
_FORMATS = {".txt": "csv", ".tab": "tsv", ".ndjson": "jsonl"} | {f".{name}": name for name in get_args(TableFormat)}

Row = tuple[str, dict[str, Any]]
"""Where a row is, for messages, and its cells."""


@dataclass(frozen=True)
class Table:
    rows: Iterable[Row]
    document: Any = None
    """The whole JSON value, which templates see as `file`."""


def fold(name: object) -> str:
    """Column names and labels match whatever their letter case and surrounding spaces."""
    return str(name).strip().casefold()


def read_table(source: TableSource, needed: Collection[str], progress: Progress) -> Table:
    """Read a source. `needed` are the columns that the task names, by which the header row is found."""
    if source.generator:
        generator = source.generator
        return Table(_numbered(generator.name, GENERATORS[generator.name](generator.groups, generator.seed)))
    if source.dataset:
        return Table(_numbered(source.dataset.name, _hub_rows(source.dataset)))
    path = fetch(source, progress)
    filename = source.member or source.filename
    name = f"{path}/{source.member}" if source.member else str(path)
    if not source.member and (path.is_dir() or archives.is_archive(filename)):
        raise InputError(f"{name}: this holds several files; name the one to read with `member`")
    format_ = source.format or _FORMATS.get(archives.suffix(filename))
    if not format_:
        raise InputError(
            f"{name}: its name does not tell its format; set `format` to {', '.join(get_args(TableFormat))}"
        )
    data = archives.read_member(path, source.member) if source.member else archives.read_file(path)
    data = archives.decompress(data, filename)
    if format_ == "parquet":
        return Table(_numbered(name, _parquet_rows(data, name)))
    if format_ == "xlsx":
        return Table(_under_header(_sheets(data, name), name, needed, source.columns))
    text = decode(data, name)
    if format_ == "json":
        return _json_table(text, name, source.records)
    if format_ == "jsonl":
        return Table(json_lines(text, name))
    readings = [_Delimited(text, name, separator, source.quoting) for separator in _SEPARATORS]
    return Table(_under_header(readings[::-1] if format_ == "tsv" else readings, name, needed, source.columns))


Grid = Iterable[tuple[int, Sequence[str]]]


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


def _sheets(data: bytes, name: str) -> list[Grid]:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as zipped:
            if sum(entry.file_size for entry in zipped.infolist()) > archives.MAX_UNPACKED_BYTES:
                raise InputError(f"{name}: more than {archives.MAX_UNPACKED_BYTES:,} bytes unpacked; split it")
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        return [
            [(row, ["" if cell is None else str(cell) for cell in cells]) for row, cells in enumerate(sheet.values, 1)]
            for sheet in book.worksheets
        ]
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
                f'{name}, row {number}: no column "{column}" in the header; under `fields`, {fix} '
                "(a file with no header needs `columns`)"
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


def _parse_json(text: str, name: str, first_line_number: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        fix = "if it has one object a line, set `format: jsonl`" if error.msg == "Extra data" else "correct it"
        raise InputError(f"{name}, row {first_line_number + error.lineno - 1}: not JSON ({error.msg}); {fix}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{name}, row {first_line_number}: the JSON is nested too deep or has a huge number") from None


def json_lines(text: str, name: str) -> Iterator[Row]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip():
            yield _row(f"{name}, row {number}", _parse_json(line, name, number))


def _json_table(text: str, name: str, records: str | None) -> Table:
    document = rows = _parse_json(text, name)
    for key in records.split(".") if records else ():
        if not isinstance(rows, dict) or key not in rows:
            fix = suggest(key, rows) if isinstance(rows, dict) else "remove it"
            raise InputError(f'{name}: there is no key "{key}"; for `records`, {fix}')
        rows = rows[key]
    if not isinstance(rows, list):
        raise InputError(f"{name}: expected a list of objects; name the key that holds it with `records`")
    return Table(_numbered(name, rows), document)


def _parquet_rows(data: bytes, name: str) -> Iterator[dict[str, Any]]:
    import pyarrow
    import pyarrow.parquet

    try:
        for batch in pyarrow.parquet.ParquetFile(io.BytesIO(data)).iter_batches():
            yield from batch.to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{name}: this is not a readable Parquet file ({first_line(error)})") from None


def hub_cache(dataset: HubDataset) -> Path:
    return cache_root() / "datasets" / dataset.revision


def _hub_rows(dataset: HubDataset) -> Iterable[dict[str, Any]]:
    os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
    import datasets

    try:
        rows: Iterable[dict[str, Any]] = datasets.load_dataset(
            dataset.name,
            dataset.config,
            split=dataset.split,
            revision=dataset.revision,
            cache_dir=str(hub_cache(dataset)),
        )
    except (OSError, ValueError, RuntimeError, datasets.exceptions.DatasetsError) as error:
        raise HarnessError(
            f"could not load the data set {dataset.name} at {dataset.revision}: {first_line(error)}\n"
            "Check its name, config and split, or download its file and give that as `path`."
        ) from None
    return rows


def _numbered(name: str, rows: Iterable[Any]) -> Iterator[Row]:
    return (_row(f"{name}, row {number}", row) for number, row in enumerate(rows, 1))


def _row(place: str, cells: Any) -> Row:
    if not isinstance(cells, dict):
        raise InputError(f"{place}: expected an object with a key for each column, not {quote(cells)}")
    return place, cells
