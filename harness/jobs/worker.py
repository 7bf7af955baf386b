"""Carries out one job at a time, and keeps the last model loaded for the next."""

import time
import traceback
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from harness.allocator import return_freed_memory
from harness.backends.journal import Journal
from harness.backends.spending import Spending
from harness.cache_layout import UNFINISHED, cache_root
from harness.errors import MAKE_ROOM, HarnessError, is_disk_full
from harness.jobs.base import Job, Output, Workspace
from harness.jobs.cache import Cache
from harness.jobs.inputs import InputChanged, Inputs
from harness.types import Progress


@dataclass
class Worker:
    device: str
    spending: Spending
    progress: Progress
    cache: Cache = field(default_factory=Cache)
    _kept: dict[object, Any] = field(default_factory=dict)

    def run(self, job: Job) -> Output:
        try:
            return self.cache.output(job) or self.cache.build_once(job, partial(self._build, job))
        except HarnessError:
            raise
        except Exception as error:  # One model's oddity must not end a whole sweep.
            if is_disk_full(error):
                raise HarnessError(f"the disk that holds {cache_root()} is full; {MAKE_ROOM}") from None
            if isinstance(error, OSError):
                raise HarnessError(f"{job.title}: {error}") from None
            raise HarnessError(f"{job.title} failed:\n{traceback.format_exc()}") from error

    def _build(self, job: Job, folder: Path) -> Output:
        start, inputs = time.monotonic(), Inputs(job)
        watch = inputs.checked(partial(self.progress, job.title))
        journal = Journal(folder / UNFINISHED / "journal", inputs.check)
        work = Workspace(
            self.device, self.spending, watch, journal, kept=self._kept, folder=folder, check_inputs=inputs.check
        )
        try:
            try:
                output = job.run(work)
            finally:
                inputs.check()  # A file that changed is also the likeliest cause of any other error.
        except InputChanged:
            self._kept.clear()  # It may hold the changed weights under the old key.
            raise
        return_freed_memory()
        if output.versions:  # It is earlier work, which says how it was made.
            return output
        seconds = round(max(time.monotonic() - start, output.seconds), 1)
        return output.model_copy(update={**dict(work.usage), "seconds": seconds})
