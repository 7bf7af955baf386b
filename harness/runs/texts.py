"""The text of a result's items, for local pages. It is kept in the cache, since results hold no data set text."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from harness.files import cache_root, mark_used, write_atomic
from harness.hashing import checksum_holds, digest, with_checksum
from harness.results.format import Result
from harness.types import Item

_ITEMS = TypeAdapter(list[Item])


class _Texts(BaseModel):
    items: list[Item]


def _file(result: Result) -> Path:
    return cache_root() / "texts" / f"{digest(result.submission.key, result.fingerprint, result.selected)}.json"


def save_texts(result: Result, items: Sequence[Item]) -> None:
    file = _file(result)
    write_atomic(file, with_checksum(_Texts(items=list(items)).model_dump_json().encode(), file.name))


def load_texts(result: Result) -> list[Item] | None:
    mark_used(file := _file(result))
    try:
        data = file.read_bytes()
        if data.startswith(b"["):  # It was written before entries had checksums.
            return _ITEMS.validate_json(data)
        return _Texts.model_validate_json(data).items if checksum_holds(data, file.name) else None
    except (FileNotFoundError, ValidationError):
        return None
