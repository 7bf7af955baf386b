"""What lies where in the cache, and how a small entry is written and checked."""

import hashlib
import os
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import TypeVar

import platformdirs
from pydantic import BaseModel, ValidationError

from harness.files import write_atomic

M = TypeVar("M", bound=BaseModel)


def cache_root() -> Path:
    return Path(os.environ.get("HARNESS_CACHE") or platformdirs.user_cache_dir("harness")).expanduser().absolute()


UNFINISHED = "unfinished"
"""The folder in which a job keeps what it needs to continue. It is removed when the job is done."""


def mark_used(path: Path) -> None:
    """`harness cache --prune` goes by this."""
    with suppress(OSError):
        os.utime(path)


class Area(StrEnum):
    JOBS = "jobs"
    IMAGES = "images"
    """Each image has a folder of jobs of its own in here."""
    UNTRAINED = "untrained"
    BASES = "bases"
    """For each trained adapter, a note of where its base lies."""
    TEXTS = "texts"
    BASELINES = "baselines"
    DOWNLOADS = "downloads"
    DATASETS = "datasets"
    REPLIES = "replies"
    LIVE_RUNS = "live"
    OUTPUT_FOLDERS = "outputs"

    @property
    def path(self) -> Path:
        return cache_root() / self


def jobs_folder(image: str | None) -> Path:
    return Area.IMAGES.path / image[:16] / Area.JOBS if image else Area.JOBS.path


def _jobs(*names: str) -> list[str]:
    return [f"{parent}{Area.JOBS}/{name}-*" for parent in ("", f"{Area.IMAGES}/*/") for name in names]


CONTENTS = {
    "checkpoints": [*_jobs("train"), f"{Area.UNTRAINED}/*/"],
    "states": _jobs("states"),
    "probes": _jobs("probe"),
    "predictions": _jobs("predict", "grade", "explain", "elaborate", "write"),
    "texts": [f"{Area.TEXTS}/*", f"{Area.BASELINES}/*"],
    "downloads": [f"{Area.DOWNLOADS}/*/", f"{Area.DATASETS}/*/"],
    "replies": [f"{Area.REPLIES}/*/*"],
}
"""What `harness cache` lists, each with the patterns of its entries."""
PRECIOUS = ("downloads", "replies")
"""These may have been fetched by hand or paid for, so they are pruned only when named."""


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
