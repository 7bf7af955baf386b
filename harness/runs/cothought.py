"""Building a CoThought corpus from cached jobs, and estimating it first."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from harness.data.fetch import fetch
from harness.errors import HarnessError, InputError
from harness.files import replacing
from harness.methods.base import without_thoughts
from harness.models.endpoint import Endpoint
from harness.models.requests import Estimate, Generate
from harness.models.served import identify, last_seen
from harness.models.spending import Spending
from harness.results.privacy import public_name
from harness.runs.affording import check_endpoint
from harness.runs.cache import stored_output
from harness.runs.entrant import resolve_model
from harness.runs.housekeeping import live_run
from harness.runs.jobs import Write, ruler_for
from harness.runs.options import Options
from harness.runs.plan import check_family
from harness.runs.worker import Worker
from harness.specs.cothought import CoThought
from harness.specs.templates import template
from harness.training.cothought import Builder, Step, Tally
from harness.types import no_progress

_LOCAL_CHUNK = 32
"""A killed run loses at most one step for this many groups. An API's replies are cached one by one."""
_API_CHUNK = 256


@dataclass(frozen=True)
class Forecast:
    tallies: list[Tally]
    estimates: dict[Step, list[Estimate]]


class CorpusRun:
    def __init__(self, recipe: CoThought, options: Options) -> None:
        self.recipe, self.options = recipe, options
        self._is_identified = False
        try:
            self.inputs = [recipe.file, *(fetch(corpus, options.progress) for corpus in recipe.corpora)]
        except InputError as error:
            raise recipe.fault(["parts"], str(error)) from None
        self.model = resolve_model(recipe, ["model"], recipe.model, options.grants)
        if isinstance(self.model, Endpoint):
            self.model = last_seen(self.model, self._request("generate", []))
        self.ruler = ruler_for(self.model)
        try:
            check_family(self.model, self._request("generate", []))
        except InputError as error:
            raise recipe.fault(["model"], str(error)) from None
        for step, prompt in recipe.prompts:
            if prompt and not self.ruler.fits(self._request(step, [template(prompt).text({"text": "A"})])):
                raise recipe.fault(
                    ["prompts", step],
                    f"this and the new tokens leave no room in the window of {self.ruler.window:,}; ask for fewer",
                )

    def forecast(self) -> Forecast:
        """Replies that are not cached are taken to be as long as they may be, and good enough to keep."""
        estimates: dict[Step, list[Estimate]] = {}
        longest = (
            self.model.spec.max_completion_tokens if isinstance(self.model, Endpoint) else self.recipe.max_new_tokens
        )

        def pretend(step: Step, job: Write) -> Sequence[str]:
            if output := stored_output(job.key):
                return output.texts
            if isinstance(job.model, Endpoint) and not self.ruler.estimate(job.request()).requests:
                return Worker("cpu", Spending(0), no_progress).run(job).texts  # It only reads the cached replies.
            estimates.setdefault(step, []).append(self.ruler.estimate(job.request()))
            words = {"translate": lambda prompt: len(prompt) // 3, "generate": lambda prompt: longest}
            return [
                "10" if step == "score" else f"{number} {job.key[-8:]}" + " en" * words[step](prompt)
                for number, prompt in enumerate(job.ask.prompts)
            ]

        builder = self._builder(pretend)
        sum(1 for _ in builder.responses())
        return Forecast(builder.tallies, estimates)

    def build(self, out: Path, on_end: Callable[[list[Tally]], None]) -> None:
        """`out` is written only when the corpus is whole and holds something."""
        if any(out.resolve().is_relative_to(path.resolve()) for path in self.inputs):
            raise InputError(f"{out} is, or lies in, an input of this recipe; name another file with --out")
        worker = Worker(self.options.device.partition(",")[0], self.options.spending, self.options.progress)

        def run(step: Step, job: Write) -> Sequence[str]:
            output = worker.run(self._for_served_model(job))
            builder.tallies[-1].cut_off[step] += output.cut_off
            return output.texts

        builder = self._builder(run)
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
        if not isinstance(self.model, Endpoint):
            return job
        estimate = None if stored_output(job.key) else self.ruler.estimate(job.request())
        check_endpoint(self.model, estimate, self.options.spending.cap)
        if not self._is_identified:
            self.model = identify(self.model, job.request(), self.options.spending, self.options.remark)
            self.ruler, self._is_identified = ruler_for(self.model), True
        return replace(job, model=self.model)

    def _builder(self, carry_out: Callable[[Step, Write], Sequence[str]]) -> Builder:
        chunk = _API_CHUNK if isinstance(self.model, Endpoint) else _LOCAL_CHUNK
        return Builder(self.recipe, partial(self._ask, carry_out), chunk, self.options.limit)

    def _ask(
        self, carry_out: Callable[[Step, Write], Sequence[str]], step: Step, prompts: Sequence[str]
    ) -> list[str | None]:
        fitting = [prompt for prompt in prompts if self.ruler.fits(self._request(step, [prompt]))]
        texts = carry_out(step, Write(step, self.model, self._request(step, fitting))) if fitting else []
        replies = dict(zip(fitting, map(without_thoughts, texts), strict=True))
        return [replies.get(prompt) for prompt in prompts]

    def _request(self, step: str, prompts: Sequence[str]) -> Generate:
        """A local model samples its examples, but translates and scores with its likeliest words."""
        top_p = self.recipe.top_p if step == "generate" else None
        return Generate(prompts, self.recipe.max_new_tokens, chat=True, top_p=top_p, seed=self.recipe.seed)
