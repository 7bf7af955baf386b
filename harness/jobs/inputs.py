"""Making sure that the files which a job reads are those that its key was made from, from its start to its end."""

import contextlib
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from harness.backends.local.source import folder_hash
from harness.backends.requests import Watch
from harness.errors import HarnessError
from harness.hashing import Stamp, file_sha256, file_stamp
from harness.jobs.base import Job
from harness.jobs.cache import intact_output
from harness.types import Advance

_SHA256 = re.compile("[0-9a-f]{64}")
_SHA1 = re.compile("[0-9a-f]{40}")


class InputChanged(HarnessError):
    def __init__(self, path: object) -> None:
        super().__init__(
            f"{path} has changed since this run was planned, so nothing made from it was kept; "
            "run again once nothing writes to it"
        )


class Inputs:
    """Their content is checked once. After that, `check` is cheap enough to call before any work is saved."""

    def __init__(self, job: Job) -> None:
        pinned = {folder: identity for model in job.models for folder, identity in model.folders().items()}
        entries = job.entries()
        self._stamps: dict[Path, Stamp] = {}
        for folder in [*pinned, *entries]:
            try:
                self._stamps |= {file: file_stamp(file) for file in folder.iterdir() if _is_watched(file)}
            except OSError:
                raise InputChanged(folder) from None
        for folder, identity in pinned.items():
            if _SHA1.fullmatch(identity):
                _check_snapshot(folder)
            elif folder_hash(folder) != identity:
                intact_output(folder.parent, thorough=True)  # If a job made it, the next run then sees the damage.
                raise InputChanged(folder)
        for folder in entries:
            if not intact_output(folder, thorough=True):
                raise InputChanged(folder)

    def check(self) -> None:
        for file, stamp in self._stamps.items():
            with contextlib.suppress(OSError):
                if file_stamp(file) == stamp:
                    continue
            raise InputChanged(file)

    def checked(self, watch: Watch) -> Watch:
        """Training and probing report each step before they save anything of it."""

        @contextlib.contextmanager
        def checking(total: int, unit: str) -> Iterator[Advance]:
            with watch(total, unit) as advance:

                def step(amount: int) -> None:
                    self.check()
                    advance(amount)

                yield step

        return checking


def _is_watched(file: Path) -> bool:
    """Not what a file manager or the cache itself writes beside them."""
    return file.is_file() and bool(file.suffix) and not file.name.startswith((".", "README.", "output.json"))


def _check_snapshot(folder: Path) -> None:
    """The hub's cache names a large file by its SHA-256, and a small one by its hash in git."""
    for link in folder.iterdir():
        if not (link.is_symlink() and link.is_file()):
            continue
        name = link.readlink().name
        if _SHA256.fullmatch(name):
            is_intact = file_sha256(link) == name
        elif _SHA1.fullmatch(name):
            data = link.read_bytes()
            forms = b"blob %d\0%s" % (len(data), data), data  # Some mirrors leave out git's header.
            is_intact = any(hashlib.sha1(form, usedforsecurity=False).hexdigest() == name for form in forms)
        else:
            continue
        if not is_intact:
            raise HarnessError(f"{link} is not the file that was downloaded; remove {link.resolve()}, and run again")
