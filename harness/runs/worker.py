"""Carries out one job at a time. torch and the OpenAI SDK are imported only when a job needs them."""

import time
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from harness.models.endpoint import Endpoint
from harness.models.requests import Reply, Request, Watch
from harness.models.source import fetch_weights
from harness.models.spending import Spending
from harness.models.tokenizer import load_tokenizer
from harness.runs.cache import Output, build_once, cached_output, versions
from harness.runs.jobs import AnyModel, Elaborate, Job, Train
from harness.training.blocks import make_blocks
from harness.types import Progress

if TYPE_CHECKING:
    from harness.models.api import ApiBackend
    from harness.models.local import LocalBackend


class Worker:
    def __init__(self, device: str, spending: Spending, progress: Progress) -> None:
        self.device, self.spending, self.progress = device, spending, progress

    def run(self, job: Job) -> Output:
        return cached_output(job.key) or build_once(job.key, partial(self._build, job))

    @cached_property
    def _local(self) -> "LocalBackend":
        from harness.models.local import LocalBackend

        return LocalBackend(self.device)

    @cached_property
    def _api(self) -> "ApiBackend":
        from harness.models.api import ApiBackend

        return ApiBackend(self.spending)

    def _build(self, job: Job, folder: Path) -> Output:
        start, watch = time.monotonic(), partial(self.progress, job.title)
        if isinstance(job, Train):
            output = self._train(job, folder, watch)
        elif isinstance(job, Elaborate):
            output = Output(elaborations=self._ask(job.model, job.request(), watch))
        else:
            prepared = job.prepare()
            output = Output(answers=prepared.read(self._ask(job.model, prepared.request, watch)))
        if isinstance(job.model, Endpoint):
            output.device, output.versions, output.cost = "api", versions("openai"), self._api.cost
        else:
            output.device, output.versions = self._local.device_name, versions("torch", "transformers")
            output.parameters = self._local.parameters or None
        checkpoints = output.training.checkpoints if output.training else []
        output.seconds = round(max(time.monotonic() - start, sum(c.seconds for c in checkpoints)), 1)
        return output

    def _ask(self, model: AnyModel, request: Request[Reply], watch: Watch) -> Reply:
        if isinstance(model, Endpoint):
            return self._api.answer(model, request, watch)
        return self._local.answer(model, request, watch)

    def _train(self, job: Train, folder: Path, watch: Watch) -> Output:
        from harness.training.causal_lm import train

        self._local.unload()
        tokenizer = load_tokenizer(job.model.base)
        blocks = make_blocks(job.stage, tokenizer, job.seed)
        start = fetch_weights(job.model)
        return Output(training=train(job.stage, start, tokenizer, blocks, job.seed, folder, self._local.device, watch))
