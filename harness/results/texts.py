"""The text of a result's items, for local pages. It is kept in the cache, since results hold no data set text."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from harness.cache_layout import Area, mark_used
from harness.checked_files import read_checked, write_checked
from harness.hashing import digest
from harness.results.format import Result
from harness.types import Item


class _Texts(BaseModel):
    items: list[Item]


def _file(result: Result) -> Path:
    return Area.TEXTS.path / f"{digest(result.submission.key, result.fingerprint, result.selected)}.json"


def save_texts(result: Result, items: Sequence[Item]) -> None:
    write_checked(_file(result), _Texts(items=list(items)))


def load_texts(result: Result) -> list[Item] | None:
    mark_used(file := _file(result))
    with suppress(OSError, ValidationError):
        if (data := file.read_bytes()).startswith(b"["):  # It was written before entries had checksums.
            return TypeAdapter(list[Item]).validate_json(data)
    texts = read_checked(file, _Texts)
    return texts.items if texts else None
