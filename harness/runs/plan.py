"""The jobs of a run, checked against what the model can do before any weights load or any request is sent."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.data.dataset import Dataset
from harness.data.fetch import locate
from harness.errors import HarnessError, InputError
from harness.models.queries import Batch
from harness.models.requests import Classify, Estimate, Queries, Request, Ruler
from harness.models.source import LocalModel
from harness.models.tokenizer import Tokenizer, load_tokenizer
from harness.results.format import Checkpoint, Reading, Training
from harness.runs.cache import Output, cached_output
from harness.runs.driver import OneAtATime, drive
from harness.runs.entrant import Entrant
from harness.runs.flow import evaluate, overall_best, wants_overall_best
from harness.runs.jobs import AnyModel, Elaborate, Job, Predict, Train, ruler_for
from harness.runs.probe_jobs import Explain, Extract, Fit
from harness.runs.steps import Evaluation
from harness.specs.training import TextStage
from harness.types import Answer, Settings

_SAMPLE = 10_000
_STAND_IN_SENTENCE = "This stands in for one sentence of the usual length, which the model has yet to write for us."


@dataclass(frozen=True)
class Step:
    title: str
    job: Job
    cached: bool
    estimate: Estimate | None
    """None if the job is cached, or if its corpus has yet to be downloaded."""

    @property
    def model(self) -> AnyModel | None:
        return self.job.model

    @property
    def items(self) -> int | None:
        return _items(self.job)


@dataclass
class Plan:
    steps: list[Step] = field(default_factory=list)
    downloads: list[str] = field(default_factory=list)
    unplanned: list[str] = field(default_factory=list)
    """Tasks whose items are not known until their data is here."""

    @property
    def models_to_run(self) -> list[AnyModel]:
        models = (step.model for step in self.steps if step.model and not step.cached)
        return list(dict.fromkeys(model.base if isinstance(model, LocalModel) else model for model in models))


def make_plan(entrant: Entrant, datasets: Sequence[Dataset]) -> Plan:
    """Go through the run with cached outputs where there are some, and stand-ins for the rest."""
    planner = _Planner(entrant)
    done = planner.go_through(datasets, None)
    if wants_overall_best(entrant.submission, datasets) and (best := overall_best(done)):
        if not all(step.cached for step in planner.plan.steps):
            best = done[0].dev[-1].candidate.settings  # stand-ins choose the first, so this one needs jobs of its own
        planner.remark = " (if the overall best needs it)"
        planner.go_through(datasets, best)
    return planner.plan


class _Planner:
    def __init__(self, entrant: Entrant) -> None:
        self.entrant, self.submission = entrant, entrant.submission
        self.plan = Plan()
        self.remark = ""
        self._outputs: dict[str, Output] = {}
        self._estimates: dict[tuple[object, ...], Estimate | None] = {}

    def go_through(self, datasets: Sequence[Dataset], chosen: Settings | None) -> list[Evaluation]:
        done = []
        for _, outcome in drive(
            {data.task.name: evaluate(self.entrant, data, chosen) for data in datasets}, OneAtATime(self._visit)
        ):
            if isinstance(outcome, HarnessError):
                raise outcome
            done.append(outcome)
        return done

    def _visit(self, job: Job) -> Output:
        if job.key in self._outputs:
            return self._outputs[job.key]
        output = cached_output(job.key)
        title = re.sub(r"(?<= test, )checkpoint \d+", "chosen checkpoint", job.title) + self.remark
        self.plan.steps.append(Step(title, job, bool(output), None if output else self._estimate(job)))
        return self._outputs.setdefault(job.key, output or _stand_in(job))

    def _estimate(self, job: Job) -> Estimate | None:
        """Checkpoints of one model, and the seeds of one stage, are measured once."""
        if isinstance(job, Fit | Explain):
            return Estimate(0)
        if isinstance(job, Extract):
            tokenizer = load_tokenizer(job.model)
            sample = job.texts.inputs[:: 1 + len(job.texts.inputs) // _SAMPLE]
            tokens = sum(len(each["input_ids"]) for each in tokenizer.probed(Classify(sample), tokenizer.window))
            return Estimate(tokens * len(job.texts.inputs) // len(sample), disk=job.files.size)
        try:
            ruler = ruler_for(job.model)
        except InputError as error:
            raise self.submission.fault(["model", "name"], str(error)) from None
        key = job.inputs, (ruler.raw, ruler.shape) if isinstance(ruler, Tokenizer) else job.model.key
        if key not in self._estimates:
            try:
                place: list[str | int]
                if isinstance(job, Train):
                    stages = [
                        number for number, grid in enumerate(self.submission.training) if job.stage in grid.options
                    ]
                    place = ["training", stages[0]] if stages else ["tasks"]
                    self._estimates[key] = _training_estimate(job)
                else:
                    place = ["method", "imagination" if isinstance(job, Elaborate) else "name"]
                    if isinstance(job, Predict) and job.method.name == "classifier" and not ruler.labels:
                        raise InputError(
                            f"{job.model.name} has no classification head, and no adapter brings one; name a model or "
                            "adapter that was saved with one, or train one with `stage: classification`"
                        )
                    request = job.request() if isinstance(job, Elaborate) else job.prepare().request
                    check_family(job.model, request)
                    self._estimates[key] = _request_estimate(request, ruler)
            except InputError as error:
                raise self.submission.fault(place, str(error)) from None
        return self._estimates[key]


def _request_estimate(request: Request[Any], ruler: Ruler) -> Estimate:
    if isinstance(request, Queries) and isinstance(ruler, Tokenizer):
        return Batch(request, ruler).estimate()
    return ruler.estimate(request)


def _items(job: Job) -> int | None:
    match job:
        case Predict():
            return len(job.exam.items)
        case Elaborate():
            return len(job.subjects)
        case Extract():
            return len(job.texts.inputs)
        case Fit():
            return len(job.train.explanations)
        case Explain():
            return len(job.ids)
    return None


def _training_estimate(job: Train) -> Estimate | None:
    stage, base, tokenizer = job.stage, job.model.base, load_tokenizer(job.model)
    family = tokenizer.shape.family
    if stage.stage == "causal-lm" and family != "decoder":
        raise InputError(f"causal-lm trains decoders, and {base.name} is an {family}; use one like gpt2")
    if stage.stage == "masked-lm" and (family != "encoder" or tokenizer.raw.mask_token_id is None):
        raise InputError(f"masked-lm trains encoders that have a mask token, unlike {base.name}; use one like BERT")
    from harness.training.trainee import count_saved_weights

    weights = count_saved_weights(stage, job.model, "classify" if job.labels else "language")
    kept = stage.checkpoint_count if stage.KEEPS_EVERY_CHECKPOINT else 1
    states = (
        min(stage.checkpoint_count - 1, 2) * 3 * (stage.trains != "head")
    )  # Adam's two and the weights, old and new
    if isinstance(stage, TextStage) and not all(map(locate, stage.corpus)):
        return None
    return Estimate(stage.epochs * sum(job.data().lengths), disk=4 * weights * kept, scratch=4 * weights * states)


def check_family(model: AnyModel, request: Request[Any]) -> None:
    if isinstance(model, LocalModel) and request.HEAD == "language" and load_tokenizer(model).shape.family == "encoder":
        raise InputError(f"{model.name} is an encoder, which can't score or write text; use similarity or classifier")


def _stand_in(job: Job) -> Output:
    if isinstance(job, Predict):
        answer = Answer(None, None if job.method.name == "answer" else 0.0, prediction_norm=0)
        return Output(answers=[[answer] * len(job.exam.items)] * len(job.method.variants(job.exam.kind)))
    if isinstance(job, Elaborate):
        return Output(texts=[f"{_STAND_IN_SENTENCE} " * (job.sentences or 10)] * len(job.subjects))
    if isinstance(job, Explain):
        return Output(texts=[f"It is {job.key[-8:]}."] * len(job.ids), readings=[Reading(0, 1)] * len(job.ids))
    if not isinstance(job, Train):
        return Output()
    checkpoints = [
        Checkpoint.model_construct(name=f"checkpoint {number}", weights=f"{job.key} {number}")  # type: ignore[call-arg]
        for number in range(1, job.stage.checkpoint_count + 1)
    ]
    return Output.model_construct(training=Training.model_construct(checkpoints=checkpoints))  # type: ignore[call-arg]
