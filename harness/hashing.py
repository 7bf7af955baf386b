"""Hashes that are the same on every machine and in every process."""

import hashlib
import json
from pathlib import Path


def digest(*values: object) -> str:
    """The SHA-256 of JSON values. Sorting by it is also the project's seeded shuffle."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
