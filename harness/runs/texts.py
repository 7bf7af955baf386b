"""The text of a result's items, for local pages. It is kept in the cache, since results hold no data set text."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from harness.files import cache_root, mark_used, write_atomic
from harness.hashing import digest
from harness.results.format import Result
from harness.types import Item

_ITEMS = TypeAdapter(list[Item])


def _file(result: Result) -> Path:
    return cache_root() / "texts" / f"{digest(result.submission.key, result.fingerprint, result.selected)}.json"


def save_texts(result: Result, items: Sequence[Item]) -> None:
    write_atomic(_file(result), _ITEMS.dump_json(list(items)))


def load_texts(result: Result) -> list[Item] | None:
    mark_used(_file(result))
    try:
        return _ITEMS.validate_json(_file(result).read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
