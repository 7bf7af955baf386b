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
from harness.models.replies import Replies
from harness.models.requests import CutOff, Reply, Request, Watch
from harness.models.served import same_model
from harness.models.source import LocalModel
from harness.models.spending import Spending
from harness.models.tokenizer import load_tokenizer
from harness.runs import reuse
from harness.runs.cache import Evidence, Output, build_once, cached_output, job_folder
from harness.runs.environment import versions
from harness.runs.inputs import InputChanged, Inputs, check_corpus
from harness.runs.jobs import AnyModel, Elaborate, Job, Train, Write
from harness.runs.probe_jobs import Explain, Extract, Fit
from harness.training.blocks import Blocks
from harness.training.lessons import Lessons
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
        inputs = Inputs(job)
        try:
            try:
                return self._reuse_or_work(job, folder, inputs)
            finally:
                inputs.check()  # A file that changed is also the likeliest cause of any other error.
        except InputChanged:
            self.__dict__.pop("_local", None)  # It may hold the changed weights under the old key.
            raise

    def _reuse_or_work(self, job: Job | Write, folder: Path, inputs: Inputs) -> Output:
        start = time.monotonic()
        data: Blocks | Lessons | None = None
        evidence: Evidence | None = None
        if isinstance(job, Train):
            check_corpus(job)
            data = job.data()
            check_corpus(job)
            evidence = reuse.training_evidence(job, data, self._local)
        elif isinstance(job, Fit):
            evidence = reuse.probe_evidence(job)
        elif isinstance(job, Write) and isinstance(job.model, LocalModel):
            evidence = reuse.writing_evidence(job, self._local)
        output = None
        if evidence:
            assert isinstance(job, Train | Fit | Write)
            inputs.check()
            output = reuse.reuse(job, folder, evidence, data)
        output = output or self._work(job, folder, inputs, data, start)
        output.evidence = output.evidence or evidence
        return output

    def _work(
        self, job: Job | Write, folder: Path, inputs: Inputs, data: Blocks | Lessons | None, start: float
    ) -> Output:
        watch = inputs.checked(partial(self.progress, job.title))
        journal = Journal(folder / UNFINISHED / "journal", inputs.check)
        if isinstance(job, Train):
            assert data
            output = self._train(job, data, folder, watch)
        elif isinstance(job, Extract):
            self._local.store_states(job.model, job.texts, job.files, watch)
            output = Output()
        elif isinstance(job, Fit | Explain):
            output = self._probe(job, folder, watch)
        elif isinstance(job, Elaborate | Write):
            texts = self._ask(job.model, job.request(), watch, journal)
            output = Output(texts=texts, cut_off=sum(isinstance(text, CutOff) for text in texts))
        else:
            prepared = job.prepare()
            output = Output(answers=prepared.read(self._ask(job.model, prepared.request, watch, journal)))
        if isinstance(job.model, Endpoint):
            output.device, output.versions, output.cost = "api", versions("openai"), self._api.cost
        else:
            libraries = [job.model.adapter.library] if job.model and job.model.adapter else []
            output.device, output.versions = self._local.device_name, versions("torch", "transformers", *libraries)
            output.parameters = self._local.parameters if job.model and not isinstance(job, Train) else None
        checkpoints = output.training.checkpoints if output.training else []
        output.seconds = round(max(time.monotonic() - start, sum(c.seconds for c in checkpoints)), 1)
        return output

    def _ask(self, model: AnyModel, request: Request[Reply], watch: Watch, journal: Journal) -> Reply:
        if isinstance(model, LocalModel):
            return self._local.answer(model, request, watch, journal)
        with same_model(Replies(model, request), self.spending):
            return self._api.answer(model, request, watch)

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

    def _train(self, job: Train, data: Blocks | Lessons, folder: Path, watch: Watch) -> Output:
        from harness.training.loop import train

        self._local.unload()
        device = self._local.device
        return Output(training=train(job.stage, job.model, data, job.labels, job.seed, folder, device, watch))
