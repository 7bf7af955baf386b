"""What the cache holds, and pruning it without harm to a run that is still going."""

import contextlib
import shutil
import time
import uuid
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from harness.files import cache_root

KINDS = {
    "checkpoints": ("**/jobs/train-*", "untrained/*/"),
    "states": ("**/jobs/states-*",),
    "probes": ("**/jobs/probe-*",),
    "predictions": tuple(f"**/jobs/{job}-*" for job in ("predict", "explain", "elaborate", "write")),
    "texts": ("texts/*", "baselines/*"),
    "downloads": ("downloads/*/", "datasets/*/"),
    "replies": ("replies/*/*",),
}
PRECIOUS = ("downloads", "replies")
"""These may have been fetched by hand or paid for, so they are pruned only when named."""
_CLOCK_SLACK = 5


@dataclass(frozen=True)
class Entry:
    kind: str
    path: Path
    size: int
    used: float


def entries() -> Iterator[Entry]:
    for kind, patterns in KINDS.items():
        for pattern in patterns:
            for each in [pattern[3:], f"images/*/{pattern[3:]}"] if pattern.startswith("**/") else [pattern]:
                for path in cache_root().glob(each):
                    with contextlib.suppress(FileNotFoundError):  # a live run moves its files
                        files = [file.lstat() for file in [path, *path.rglob("*")] if not file.is_dir()]
                        used = max([path.lstat().st_mtime, *(file.st_mtime for file in files)])
                        yield Entry(kind, path, sum(file.st_size for file in files), used)


@contextlib.contextmanager
def live_run() -> Iterator[None]:
    """Marks a run as going. The mark is a lock, so it means nothing once the process is dead."""
    (folder := cache_root() / "live").mkdir(parents=True, exist_ok=True)
    mark = folder / f"{int(time.time())}-{uuid.uuid4().hex}"
    with FileLock(mark):
        yield
    mark.unlink(missing_ok=True)


def _is_locked(file: Path) -> bool:
    try:
        with FileLock(file, timeout=0):
            return False
    except Timeout:
        return True


def live_since() -> float | None:
    """When the oldest run that is still going began."""
    starts = []
    for mark in cache_root().glob("live/*-*"):
        start = int(mark.name.partition("-")[0]) - _CLOCK_SLACK
        if _is_locked(mark):
            starts.append(start)
        elif start < time.time() - 60:
            mark.unlink(missing_ok=True)
    return min(starts, default=None)


def prune(kinds: Collection[str], days: float) -> Iterator[Entry]:
    """Remove and yield what has not been used for so many days. A run marks all that it uses when it makes its plan."""
    for entry in list(entries()):
        before = min(time.time() - days * 86400, live_since() or time.time())
        if entry.kind in kinds and entry.path.exists() and max(entry.used, entry.path.lstat().st_mtime) < before:
            if not entry.path.is_dir() or entry.path.is_symlink():
                entry.path.unlink()
            elif (entry.path / "lock").exists() and _is_locked(entry.path / "lock"):
                continue
            else:
                (entry.path / "output.json").unlink(missing_ok=True)
                shutil.rmtree(entry.path)
            yield entry
