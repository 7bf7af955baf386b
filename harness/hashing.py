"""Hashes that are the same on every machine and in every process."""

import hashlib
import json
from functools import cache
from pathlib import Path


def digest(*values: object) -> str:
    """The SHA-256 of JSON values. Sorting by it is also the project's seeded shuffle."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


@cache
def source_hash() -> str:
    """Equal only where harness's own code is."""
    package = Path(__file__).parent
    return digest({file.relative_to(package).as_posix(): file_sha256(file) for file in package.rglob("*.py")})


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
