"""Files of the cache that carry their own checksum, so that damage is noticed."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from harness.files import write_atomic

M = TypeVar("M", bound=BaseModel)


def write_checked(file: Path, content: BaseModel, name: str = "", sparse: bool = False) -> None:
    """Its first member ties its bytes to the entry's name, which by default is the file's."""
    write_atomic(file, _with_checksum(content.model_dump_json(exclude_defaults=sparse).encode(), name or file.name))


def read_checked(file: Path, form: type[M], name: str = "", unchecked: tuple[bytes, ...] = ()) -> M | None:
    """None if it is missing or damaged. `unchecked` are the openings of costly entries from before checksums."""
    with suppress(OSError, ValidationError):
        data = file.read_bytes()
        if data.startswith(unchecked) or data == _with_checksum(b"{" + data.partition(b",")[2], name or file.name):
            return form.model_validate_json(data)
    return None


def _with_checksum(document: bytes, name: str) -> bytes:
    return b'{"sha256":"%s",%s' % (hashlib.sha256(name.encode() + document).hexdigest().encode(), document[1:])
