"""What the flows of all methods share: running jobs, training the recipe, and choosing on dev.

A flow is a generator that yields jobs and is sent their outputs. It does no work itself, so the planner and the
launchers go through the same steps, and the jobs of one step are free to run in any order.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from harness.data.dataset import Dataset
from harness.methods import lm_eval
from harness.models.source import LocalModel
from harness.results.format import Candidate, Prediction, ProbeInfo, Training, describe
from harness.runs.cache import Output, job_folder
from harness.runs.entrant import Entrant
from harness.runs.jobs import AnyModel, Job, Study, Train
from harness.scoring import selection
from harness.scoring.metrics import leading_metric, outcomes_by_seed
from harness.specs.training import Classification
from harness.types import Item, Settings

T = TypeVar("T")
Flow = Generator[Sequence[Job], Sequence[Output], T]
Origin = tuple[tuple[str, str | int], ...]
"""The settings that tell a checkpoint from the others: its name, and its place in a grid. Empty if it is alone."""
Checkpoints = dict[Origin, dict[int, AnyModel]]
"""For each origin, the model of each seed."""


@dataclass(frozen=True)
class Attempt:
    """One candidate's predictions on one split, for all seeds, and the items as the model saw them."""

    candidate: Candidate
    rows: list[Prediction] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)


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


def best(attempts: Sequence[Attempt]) -> Settings:
    return attempts[selection.best([attempt.candidate.dev for attempt in attempts])].candidate.settings


def only(checkpoints: Checkpoints, settings: Settings) -> Checkpoints:
    return {origin: models for origin, models in checkpoints.items() if dict(origin).items() <= settings.items()}


class Steps:
    def __init__(self, entrant: Entrant, dataset: Dataset) -> None:
        self.entrant, self.dataset = entrant, dataset
        self.submission, self.task = entrant.submission, dataset.task
        self.samples = bool(dataset.grader) and lm_eval.is_random([e.item for e in dataset.splits["test"]])
        self.is_random = self.samples or self.submission.is_random
        self.seeds = tuple(sorted(self.submission.seeds)) if self.is_random else (0,)
        self.training: list[Training] = []
        self.outputs: dict[str, tuple[str, Output]] = {}

    def run(self, phase: str, jobs: Sequence[Job]) -> Flow[Sequence[Output]]:
        outputs = yield jobs
        self.outputs |= {job.key: (phase, output) for job, output in zip(jobs, outputs, strict=True)}
        return outputs

    def title(self, action: str, origin: Origin, seed: int) -> str:
        seeds = f"seed {seed}" if len(self.seeds) > 1 else None
        return ", ".join(filter(None, [action, describe(dict(origin)), seeds]))

    def checkpoints(self) -> Flow[Checkpoints]:
        ready = self.entrant.checkpoints
        found: Checkpoints = {(("checkpoint", n),): dict.fromkeys(self.seeds, model) for n, model in ready.items()}
        found = found or {(): {seed: self.entrant.model_for(seed) for seed in self.seeds}}
        for number in range(len(self.submission.training)):
            found = yield from self.train(number, found)
        return found

    def train(self, number: int, starts: Checkpoints) -> Flow[Checkpoints]:
        """Each option of a stage, from each start. A stage passes on its best checkpoint, or else its last."""
        recipe = self.submission.training
        grid, action = recipe[number], f"train {recipe[number].first.stage}"
        material: str | Study = self.entrant.corpus_hashes[number]
        if isinstance(grid.first, Classification):
            material = Study(self.task.kind, self.dataset.labels, self.dataset.splits["train"], self.dataset.whole_dev)
            action = f"train on {self.task.name}"
        prefix = f"stage {number + 1} " if len(recipe) > 1 else ""
        runs = [
            (origin, Train(self.title(action, origin, seed), model, stage, material, seed))
            for start, models in starts.items()
            for stage in grid.options
            for origin in [(*start, *grid.settings(stage, prefix).items())]
            for seed, model in models.items()
            if isinstance(model, LocalModel)
        ]
        outputs = yield from self.run("train", [job for _, job in runs])
        offers_all = grid is recipe[-1] and grid.first.KEEPS_EVERY_CHECKPOINT
        found: Checkpoints = {}
        for (origin, job), output in zip(runs, outputs, strict=True):
            assert output.training
            self.training.append(output.training.model_copy(update={"settings": dict(origin)}))
            for checkpoint in output.training.kept[0 if offers_all else -1 :]:
                assert checkpoint.weights
                model = job.trained(job_folder(job.key) / checkpoint.name, checkpoint.weights)
                found.setdefault((("checkpoint", checkpoint.name),) * offers_all + origin, {})[job.seed] = model
        return found

    def score_on_dev(self, attempts: Sequence[Attempt]) -> None:
        for attempt in attempts:
            seeds = outcomes_by_seed(attempt.rows)
            metric = leading_metric(self.task.kind, self.task.primary_metric, seeds[0])
            attempt.candidate.dev = selection.dev_score(metric, seeds)

    def evaluation(
        self, dev: list[Attempt], test: Attempt, chosen: Checkpoints, probe: ProbeInfo | None = None
    ) -> Evaluation:
        models = [model for by_seed in chosen.values() for model in by_seed.values() if self.training]
        folders = [m.adapter.folder if m.adapter else m.folder for m in models if isinstance(m, LocalModel)]
        return Evaluation(
            dev, test, self.training, self.outputs, list(filter(None, folders)), self.seeds, self.is_random, probe
        )
