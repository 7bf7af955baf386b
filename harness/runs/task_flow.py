"""What the flows of all methods share: running jobs, training the recipe, and choosing on dev.

A flow decides and a job works. So a flow asks no hub, tokenises nothing and grades nothing, and the jobs of one of
its steps are free to run in any order.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import cast

from harness.backends.base import Model
from harness.backends.local.model import LocalModel
from harness.jobs.base import Job, Output
from harness.jobs.driver import Flow
from harness.kinds.metrics import outcomes_by_seed
from harness.methods.own_requests import has_sampling
from harness.results.format import START, Candidate, Prediction, ProbeInfo, Training, describe, leading_metric
from harness.runs.resolve import ResolvedSubmission
from harness.scoring import selection
from harness.tasks.dataset import Dataset
from harness.training.find_items import FindItems
from harness.training.job import Train
from harness.training.stages.base import TaskItems
from harness.types import Item, Settings

Origin = tuple[tuple[str, str | int], ...]
"""The settings that tell a checkpoint from the others: its name, and its place in a grid. Empty if it is alone."""


Checkpoints = dict[Origin, dict[int, Model]]
"""For each origin, the model of each seed."""


@dataclass
class Attempt:
    """One candidate's predictions on one split, for all seeds, and the items as the model saw them."""

    candidate: Candidate
    rows: list[Prediction] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)
    merit: float | None = None
    """Its dev score, turned so that higher is better."""


@dataclass(frozen=True)
class Stop:
    """The model of each seed at one point of its training."""

    name: str
    models: dict[int, Model]
    settings: Settings = field(default_factory=dict)
    """Its place in the recipe's grids."""


@dataclass(frozen=True)
class Evaluation:
    dev: list[Attempt]
    test: Attempt
    training: list[Training]
    outputs: dict[str, tuple[str, Output]]
    """For each job's key, its phase and its output."""
    checkpoints: list[Path]
    """If it trained, the chosen checkpoint's folder for each seed."""
    seeds: tuple[int, ...]
    is_random: bool
    probe: ProbeInfo | None = None
    template_keys: list[str] = field(default_factory=list)
    curve: list[tuple[Stop, Attempt]] = field(default_factory=list)
    in_corpus: int = 0


def stage_prefix(number: int, stages: int) -> str:
    return f"stage {number + 1} " if stages > 1 else ""


def best_settings(attempts: Sequence[Attempt]) -> Settings:
    return attempts[selection.best([attempt.merit for attempt in attempts])].candidate.settings


def only(checkpoints: Checkpoints, settings: Settings) -> Checkpoints:
    return {origin: models for origin, models in checkpoints.items() if dict(origin).items() <= settings.items()}


class TaskFlow:
    def __init__(self, resolved: ResolvedSubmission, dataset: Dataset) -> None:
        self.resolved, self.dataset = resolved, dataset
        self.submission, self.task = resolved.submission.for_task(dataset.task), dataset.task
        self.samples = self.submission.samples or has_sampling([example.item for example in dataset.splits["test"]])
        self.is_random = self.samples or self.submission.is_random
        self.seeds = tuple(sorted(self.submission.seeds)) if self.is_random else (0,)
        self.training: list[Training] = []
        self.outputs: dict[str, tuple[str, Output]] = {}
        self.stops: list[Stop] = []
        self.corpus_jobs: list[Train] = []
        self.in_corpus = 0

    def run(self, phase: str, jobs: Sequence[Job]) -> Flow[Sequence[Output]]:
        outputs = yield jobs
        self.outputs |= {job.key: (phase, output) for job, output in zip(jobs, outputs, strict=True)}
        return outputs

    def title(self, action: str, origin: Origin, seed: int) -> str:
        seeds = f"seed {seed}" if len(self.seeds) > 1 else None
        return ", ".join(filter(None, [action, describe(dict(origin)), seeds]))

    def checkpoints(self) -> Flow[Checkpoints]:
        ready = self.resolved.checkpoints
        found: Checkpoints = {(("checkpoint", n),): {seed: ready[n][seed] for seed in self.seeds} for n in ready}
        start = {seed: self.resolved.models[seed] for seed in self.seeds}
        if self.submission.method.HEAD != "needed":  # The head comes with the training.
            self.stops.append(Stop(START, start))
        self.stops += [Stop(str(dict(origin)["checkpoint"]), models) for origin, models in found.items()]
        found = found or {(): start}
        for number in range(len(self.submission.training)):
            found = yield from self.train(number, found)
        if self.corpus_jobs:
            items = [example.item for example in self.dataset.splits["test"]]
            job = FindItems(
                f"look for {self.task.name} in the corpus", self.corpus_jobs, items, self.task.IS_SCORED_WHOLE
            )
            (output,) = yield from self.run("find", [job])
            self.in_corpus = len(output.texts)
        return found

    def train(self, number: int, starts: Checkpoints) -> Flow[Checkpoints]:
        """Each option of a stage, from each start. Unless dev is to choose, a stage passes on its best or last one."""
        recipe, dataset = self.submission.training, self.dataset
        grid, action = recipe[number], f"train {recipe[number].first.stage}"
        content, items = self.resolved.corpus_hashes[number], None
        if grid.first.LEARNS_TASK:
            items = TaskItems.of(type(self.task), dataset.labels, dataset.splits["train"], dataset.whole_dev)
            content, action = items.key, f"train on {(self.task.lender or self.task).name}"
        prefix = stage_prefix(number, len(recipe))
        runs = []
        for (start, models), stage in product(starts.items(), grid.options):
            if self.submission.curve and not stage.KEEPS_EVERY_CHECKPOINT:
                stage = stage.model_copy(update={"keep_checkpoints": "all"})
            origin = (*start, *grid.settings(stage, prefix).items())
            for seed, model in models.items():
                title, keys = self.title(action, origin, seed), ("training", number)
                runs.append((origin, Train(title, cast(LocalModel, model), stage, content, items, seed, keys)))
        outputs = yield from self.run("train", [job for _, job in runs])
        self.corpus_jobs += [job for _, job in runs if job.stage.corpora]
        is_named = grid is recipe[-1] and grid.first.KEEPS_EVERY_CHECKPOINT
        offers_all = is_named and "dev" in dataset.splits
        found: Checkpoints = {}
        stops: dict[tuple[Origin, str], Stop] = {}
        for (origin, job), output in zip(runs, outputs, strict=True):
            assert output.training
            self.training.append(output.training.model_copy(update={"settings": dict(origin)}))
            for checkpoint in output.training.kept:
                model, name = job.trained(output, checkpoint), prefix + checkpoint.name
                stops.setdefault((origin, name), Stop(name, {}, dict(origin))).models[job.seed] = model
                if offers_all or checkpoint is output.training.offered[-1]:
                    named = (("checkpoint", checkpoint.name), *origin) if is_named else origin
                    found.setdefault(named, {})[job.seed] = model
        if grid.first.LEARNS_TASK or self.submission.method.HEAD != "needed":
            # With `patience`, some seeds stop before others.
            self.stops += [stop for stop in stops.values() if len(stop.models) == len(self.seeds)]
        return found

    def score_on_dev(self, attempts: Sequence[Attempt]) -> None:
        """The planner's stand-ins have no scores, and the first candidate is then chosen."""
        if not any(output.is_stand_in for _, output in self.outputs.values()):
            for attempt in attempts:
                metrics = self.task.metrics(None, seeds := outcomes_by_seed(attempt.rows))
                metric = metrics[leading_metric(self.task.primary_metric, metrics)]
                attempt.candidate.dev = selection.dev_score(metric, seeds)
                attempt.merit = selection.merit(attempt.candidate.dev, metric.lower_is_better)

    def evaluation(
        self, dev: list[Attempt], test: Attempt, chosen: Checkpoints, probe: ProbeInfo | None = None
    ) -> Evaluation:
        models = [model for by_seed in chosen.values() for model in by_seed.values()] if self.training else []
        folders = [list(model.folders())[-1] for model in models]
        return Evaluation(
            dev, test, self.training, self.outputs, folders, self.seeds, self.is_random, probe, in_corpus=self.in_corpus
        )
