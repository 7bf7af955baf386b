"""Building a CoThought corpus from cached jobs, and estimating it first."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from harness.backends.base import Asker
from harness.backends.requests import Generate, Workload
from harness.backends.spending import Spending
from harness.cothought.builder import Builder, Step, Tally
from harness.cothought.job import Write
from harness.cothought.recipe import CoThought
from harness.data.fetch import fetch
from harness.errors import HarnessError, InputError
from harness.files import replacing
from harness.jobs.cache import Cache
from harness.jobs.options import Options
from harness.jobs.pruning import live_run
from harness.jobs.worker import Worker
from harness.kinds.markup import without_thoughts
from harness.results.privacy import public_name
from harness.specs.base import blaming
from harness.specs.templates import template
from harness.types import no_progress

_LOCAL_CHUNK = 32
"""A killed run loses at most one step for this many groups. An API's replies are cached one by one."""
_API_CHUNK = 256


@dataclass(frozen=True)
class Forecast:
    tallies: list[Tally]
    workloads: dict[Step, list[Workload]]


class CorpusRun:
    def __init__(self, recipe: CoThought, options: Options) -> None:
        self.recipe, self.options = recipe, options
        self._is_identified = False
        with blaming(recipe, ["parts"]):
            self.inputs = [recipe.file, *(fetch(corpus, options.progress) for corpus in recipe.corpora)]
        with blaming(recipe, ["model"]):
            self.model = recipe.model.resolve(options.grants, 0).identified(
                partial(self._request, "generate", []), None
            )
            self.model.check(self._request("generate", []))
        self.counter = self.model.counter()
        for step, prompt in recipe.prompts:
            if prompt and not self.counter.fits(self._request(step, [template(prompt).text({"text": "A"})])):
                raise recipe.fault(
                    ["prompts", step],
                    f"this and the new tokens leave no room in the window of {self.counter.window:,}; ask for fewer",
                )

    def forecast(self) -> Forecast:
        workloads: dict[Step, list[Workload]] = {}

        def pretend(step: Step, job: Write) -> Sequence[str]:
            if output := Cache().stored(job):
                return output.texts
            if self.model.IS_REMOTE and not job.estimate().requests:
                return Worker("cpu", Spending(0), no_progress).run(job).texts  # It only reads the cached replies.
            workloads.setdefault(step, []).append(job.estimate())
            return job.stand_in().texts

        builder = self._builder(pretend, lambda line: None)
        sum(1 for _ in builder.responses())
        return Forecast(builder.tallies, workloads)

    def build(self, out: Path, on_end: Callable[[list[Tally]], None]) -> None:
        """`out` is written only when the corpus is whole and holds something."""
        if any(out.resolve().is_relative_to(path.resolve()) for path in self.inputs):
            raise InputError(f"{out} is, or lies in, an input of this recipe; name another file with --out")
        worker = Worker(self.options.device.partition(",")[0], self.options.spending, self.options.progress)

        def run(step: Step, job: Write) -> Sequence[str]:
            output = worker.run(self._for_served_model(job))
            builder.tallies[-1].cut_off[step] += output.cut_off
            return output.texts

        builder = self._builder(run, self.options.remark)
        mark = {"model_generated": True, "model": public_name(self.model.name)}
        with live_run(), replacing(out) as temporary:
            with temporary.open("w", encoding="utf-8") as file:
                for response in builder.responses():
                    line = {"text": response.text, "score": response.score, "part": response.part} | mark
                    file.write(json.dumps(line, ensure_ascii=False) + "\n")
            on_end(builder.tallies)
            if not temporary.stat().st_size:
                raise HarnessError(f"no response was kept, so {out} was not written; try another model or prompt")

    def _for_served_model(self, job: Write) -> Write:
        """A server is asked which model it holds before the first job, whose prompts serve for that."""
        if not self.model.IS_REMOTE:
            return job
        self.model.check_payment(None if Cache().stored(job) else job.estimate(), self.options.spending.cap)
        if not self._is_identified:
            self.model = self.model.identified(lambda: job.ask, Asker(self.options.spending, self.options.remark))
            self._is_identified = True
        return replace(job, model=self.model)

    def _builder(self, carry_out: Callable[[Step, Write], Sequence[str]], remark: Callable[[str], None]) -> Builder:
        chunk = _API_CHUNK if self.model.IS_REMOTE else _LOCAL_CHUNK
        return Builder(self.recipe, partial(self._ask, carry_out), chunk, self.options.limit, remark)

    def _ask(
        self, carry_out: Callable[[Step, Write], Sequence[str]], step: Step, prompts: Sequence[str]
    ) -> list[str | None]:
        fitting = [prompt for prompt in prompts if self.counter.fits(self._request(step, [prompt]))]
        texts = carry_out(step, Write(step, self.model, self._request(step, fitting))) if fitting else []
        replies = dict(zip(fitting, map(without_thoughts, texts), strict=True))
        return [replies.get(prompt) for prompt in prompts]

    def _request(self, step: str, prompts: Sequence[str]) -> Generate:
        """A local model samples its examples, but translates and scores with its likeliest words."""
        top_p = self.recipe.top_p if step == "generate" else None
        return Generate(prompts, self.recipe.max_new_tokens, chat=True, top_p=top_p, seed=self.recipe.seed)
