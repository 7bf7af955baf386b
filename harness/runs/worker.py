"""Carries out one job at a time. torch and the OpenAI SDK are imported only when a job needs them."""

import time
import traceback
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from harness.errors import MAKE_ROOM, HarnessError, is_disk_full
from harness.files import UNFINISHED, cache_root
from harness.models.endpoint import Endpoint
from harness.models.journal import Journal
from harness.models.requests import CutOff, Reply, Request, Watch
from harness.models.spending import Spending
from harness.models.tokenizer import load_tokenizer
from harness.runs.cache import Output, build_once, cached_output, job_folder, versions
from harness.runs.jobs import AnyModel, Elaborate, Job, Train, Write
from harness.runs.probe_jobs import Explain, Extract, Fit
from harness.types import Progress

if TYPE_CHECKING:
    from harness.models.api import ApiBackend
    from harness.models.local import LocalBackend


class Worker:
    def __init__(self, device: str, spending: Spending, progress: Progress) -> None:
        self.device, self.spending, self.progress = device, spending, progress

    def run(self, job: Job | Write) -> Output:
        try:
            return cached_output(job.key) or build_once(job.key, partial(self._build, job))
        except HarnessError:
            raise
        except Exception as error:  # one model's oddity must not end a whole sweep
            if is_disk_full(error):
                raise HarnessError(f"the disk that holds {cache_root()} is full; {MAKE_ROOM}") from None
            if isinstance(error, OSError):
                raise HarnessError(f"{job.title}: {error}") from None
            raise HarnessError(f"{job.title} failed:\n{traceback.format_exc()}") from error

    @cached_property
    def _local(self) -> "LocalBackend":
        from harness.models.local import LocalBackend

        return LocalBackend(self.device)

    @cached_property
    def _api(self) -> "ApiBackend":
        from harness.models.api import ApiBackend

        return ApiBackend(self.spending)

    def _build(self, job: Job | Write, folder: Path) -> Output:
        start, watch = time.monotonic(), partial(self.progress, job.title)
        if isinstance(job, Train):
            output = self._train(job, folder, watch)
        elif isinstance(job, Extract):
            self._local.store_states(job.model, job.texts, job.files, watch)
            output = Output()
        elif isinstance(job, Fit | Explain):
            output = self._probe(job, folder, watch)
        elif isinstance(job, Elaborate | Write):
            texts = self._ask(job.model, job.request(), watch, folder)
            output = Output(texts=texts, cut_off=sum(isinstance(text, CutOff) for text in texts))
        else:
            prepared = job.prepare()
            output = Output(answers=prepared.read(self._ask(job.model, prepared.request, watch, folder)))
        if isinstance(job.model, Endpoint):
            output.device, output.versions, output.cost = "api", versions("openai"), self._api.cost
        else:
            libraries = [job.model.adapter.library] if job.model and job.model.adapter else []
            output.device, output.versions = self._local.device_name, versions("torch", "transformers", *libraries)
            output.parameters = self._local.parameters if job.model and not isinstance(job, Train) else None
        checkpoints = output.training.checkpoints if output.training else []
        output.seconds = round(max(time.monotonic() - start, sum(c.seconds for c in checkpoints)), 1)
        return output

    def _ask(self, model: AnyModel, request: Request[Reply], watch: Watch, folder: Path) -> Reply:
        if isinstance(model, Endpoint):
            return self._api.answer(model, request, watch)
        return self._local.answer(model, request, watch, Journal(folder / UNFINISHED / "journal"))

    def _probe(self, job: Fit | Explain, folder: Path, watch: Watch) -> Output:
        from harness.probing.fitting import fit
        from harness.probing.writing import explain

        tokenizer, device = load_tokenizer(job.tokenizer), self._local.device
        if isinstance(job, Fit):
            self._local.unload()
            return Output(losses=fit(job.settings, tokenizer, job.train, job.dev, job.seed, folder, device, watch))
        probe = job_folder(job.probe)
        texts, readings = explain(job.settings, tokenizer, probe, job.material, job.ids, job.seed, device, watch)
        return Output(texts=texts, readings=readings)

    def _train(self, job: Train, folder: Path, watch: Watch) -> Output:
        from harness.training.loop import train

        self._local.unload()
        device = self._local.device
        return Output(training=train(job.stage, job.model, job.data(), job.labels, job.seed, folder, device, watch))
