"""The way of one task: train, predict dev, select, predict test.

A flow is a generator that yields jobs and is sent their outputs. It does no work itself, so the planner and the
launcher go through the same steps, and the jobs of one step are free to run in any order.
"""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from harness.data.dataset import Dataset
from harness.errors import HarnessError
from harness.methods.imagination import elaborated, scenes
from harness.models.endpoint import Endpoint
from harness.models.source import LocalModel
from harness.results.format import Candidate, Prediction, Training, describe
from harness.runs.cache import Output, job_folder
from harness.runs.entrant import Entrant
from harness.runs.jobs import AnyModel, Elaborate, Job, Predict, Study, Train
from harness.scoring import selection
from harness.scoring.baselines import predictions
from harness.scoring.metrics import leading_metric, outcomes_by_seed
from harness.specs.shipped import find
from harness.specs.submission import Submission
from harness.specs.training import Classification
from harness.types import Answer, Exam, Item, Settings, SplitName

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


def evaluate(entrant: Entrant, dataset: Dataset, chosen: Settings | None = None) -> Flow[Evaluation]:
    """Evaluate the candidate that is best on dev, or the `chosen` one."""
    steps = _Steps(entrant, dataset)
    checkpoints = yield from steps.checkpoints()
    cuts, imagines = entrant.submission.cuts, entrant.submission.method.imagination is not None
    dev: list[Attempt] = []
    if imagines and len(checkpoints) > 1:
        plain = yield from steps.attempts("dev", checkpoints, None)
        checkpoints = _only(checkpoints, _best(plain))
        dev += [replace(a, candidate=a.candidate.model_copy(update={"screening": True})) for a in plain]
    has_no_use_for_dev = entrant.submission.method.name == "answer" and () in checkpoints  # nothing to choose
    if "dev" in dataset.splits and not has_no_use_for_dev:
        tried = yield from steps.attempts("dev", checkpoints, cuts if imagines else None)
        dev += tried
        chosen = chosen or _best(tried)
        checkpoints, cuts = _only(checkpoints, chosen), tuple(cut for cut in cuts if cut == chosen.get("sentences"))
    tests = yield from steps.attempts("test", checkpoints, cuts if imagines else None)
    test = next(attempt for attempt in tests if chosen in (None, attempt.candidate.settings))
    models = [model for by_seed in checkpoints.values() for model in by_seed.values() if steps.training]
    folders = [m.adapter.folder if m.adapter else m.folder for m in models if isinstance(m, LocalModel)]
    return Evaluation(dev, test, steps.training, steps.outputs, list(filter(None, folders)))


def wants_overall_best(submission: Submission, datasets: Sequence[Dataset]) -> bool:
    """It is chosen over all items of the submission's own tasks, so other runs leave it as it is."""
    own = {find("tasks", reference).resolve() for reference in submission.tasks}
    whole = [dataset.task.file.resolve() for dataset in datasets if not dataset.limit]
    return submission.overall_best and len(whole) == len(datasets) and set(whole) == own


def overall_best(evaluations: Sequence[Evaluation]) -> Settings | None:
    """The one candidate with the best mean dev score over the tasks, if there is anything to choose."""
    tables = [[attempt.candidate for attempt in evaluation.dev] for evaluation in evaluations]
    if len(tables) < 2 or any(len(table) < 2 for table in tables):
        return None
    totals = [sum(candidate.dev or 0 for candidate in column) for column in zip(*tables, strict=True)]
    return tables[0][selection.best(totals)].settings


def _best(attempts: Sequence[Attempt]) -> Settings:
    return attempts[selection.best([attempt.candidate.dev for attempt in attempts])].candidate.settings


def _with_reply(item: Item, answer: Answer) -> Item:
    return item if answer.reply is None else replace(item, texts={**item.texts, "reply": answer.reply})


def _only(checkpoints: Checkpoints, settings: Settings) -> Checkpoints:
    return {origin: models for origin, models in checkpoints.items() if dict(origin).items() <= settings.items()}


class _Steps:
    def __init__(self, entrant: Entrant, dataset: Dataset) -> None:
        self.entrant, self.dataset = entrant, dataset
        self.submission, self.task = entrant.submission, dataset.task
        self.seeds = self.submission.run_seeds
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
        found = found or {(): dict.fromkeys(self.seeds, self.entrant.model)}
        for number in range(len(self.submission.training)):
            found = yield from self.train(number, found)
        return found

    def train(self, number: int, starts: Checkpoints) -> Flow[Checkpoints]:
        """Each option of a stage, from each start. A stage passes on its best checkpoint, or else its last."""
        recipe = self.submission.training
        grid, action = recipe[number], f"train {recipe[number].first.stage}"
        material: str | Study = self.entrant.corpus_hashes[number]
        if isinstance(grid.first, Classification):
            material = Study(self.task.kind, self.task.labels, self.dataset.splits["train"], self.dataset.whole_dev)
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

    def attempts(
        self, split: SplitName, checkpoints: Checkpoints, cuts: Sequence[int | None] | None
    ) -> Flow[list[Attempt]]:
        """Every candidate's predictions. With `cuts`, the items are elaborated first, and judged once for each cut."""
        method, examples = self.submission.method, self.dataset.splits[split]
        runs = [(origin, seed, model) for origin, models in checkpoints.items() for seed, model in models.items()]
        versions = [[example.item for example in examples]] * len(runs)
        if cuts:
            versions = yield from self.elaborate(split, runs, cuts)
        solved = self.dataset.solved if method.shot_count else ()
        labels = self.task.labels if self.task.kind == "classification" else ()
        jobs = [
            Predict(
                self.title(f"predict {self.task.name} {split}", origin, seed),
                model,
                method,
                Exam(self.task.name, self.task.kind, items, labels, solved),
                seed if solved or (isinstance(model, Endpoint) and method.name == "answer") else 0,
            )
            for (origin, seed, model), items in zip(runs, versions, strict=True)
        ]
        outputs = yield from self.run(split, jobs)
        attempts: dict[tuple[object, ...], Attempt] = {}
        for (origin, seed, _), items, output in zip(runs, versions, outputs, strict=True):
            for number, cut in enumerate(cuts or [None]):
                part = slice(number * len(examples), (number + 1) * len(examples))
                for variant, answers in zip(method.variants(self.task.kind), output.answers, strict=True):
                    candidate = Candidate(settings=dict(origin) | ({"sentences": cut} if cut else {}) | variant)
                    attempt = attempts.setdefault(tuple(candidate.settings.values()), Attempt(candidate))
                    attempt.rows.extend(predictions(examples, answers[part], seed))
                    attempt.items.extend(map(_with_reply, items[part], answers[part]))
        if split == "dev":
            for attempt in attempts.values():
                seeds = outcomes_by_seed(attempt.rows)
                metric = leading_metric(self.task.kind, self.task.primary_metric, seeds[0])
                attempt.candidate.dev = selection.dev_score(metric, seeds)
        return list(attempts.values())

    def elaborate(
        self, split: SplitName, runs: Sequence[tuple[Origin, int, AnyModel]], cuts: Sequence[int | None]
    ) -> Flow[list[list[Item]]]:
        """For each run, the split's items with the first cut of their elaborations, then with the second, and so on."""
        method = self.submission.method
        assert method.imagination
        items = [example.item for example in self.dataset.splits[split]]
        subjects = tuple(sorted({scene for item in items for scene in scenes(item.texts, method.name)}))
        jobs = [
            Elaborate(
                self.title(f"elaborate {self.task.name} {split}", () if self.entrant.elaborator else origin, seed),
                self.entrant.elaborator or model,
                method.imagination,
                self.task.name,
                subjects,
                cuts[-1],
                seed,
            )
            for origin, seed, model in runs
        ]
        outputs = yield from self.run("elaborate", jobs)
        samples = [dict(zip(subjects, output.texts, strict=True)) for output in outputs]
        return [[elaborated(item, method.name, sample, cut) for cut in cuts for item in items] for sample in samples]


def drive(flows: Mapping[str, Flow[T]], run: Callable[[Job], Output]) -> Iterator[tuple[str, T | HarnessError]]:
    """Take all flows through their steps together, and yield how each ends.

    Within a step, the jobs of one model are consecutive and a shared job runs once. A failed job ends only the flows
    that need it.
    """
    waiting = {name: next(flow) for name, flow in flows.items()}
    while waiting:
        by_model: dict[str, dict[str, Job]] = {}
        users: dict[str, set[str]] = {}
        for name, jobs in waiting.items():
            for job in jobs:
                by_model.setdefault(job.model.key, {})[job.key] = job
                users.setdefault(job.key, set()).add(name)
        outputs: dict[str, Output] = {}
        for job in (job for jobs in by_model.values() for job in jobs.values()):
            if needing := [name for name in waiting if name in users[job.key]]:
                try:
                    outputs[job.key] = run(job)
                except HarnessError as error:
                    for name in needing:
                        del waiting[name]
                        yield name, error
        for name, jobs in list(waiting.items()):
            try:
                waiting[name] = flows[name].send([outputs[job.key] for job in jobs])
            except StopIteration as end:
                del waiting[name]
                yield name, end.value
