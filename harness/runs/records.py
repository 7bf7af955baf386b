"""From an evaluation, or the lack of one, to the record that is stored."""

from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from harness.data.dataset import Dataset
from harness.methods.imagination import lacks_elaboration
from harness.models.source import LocalModel
from harness.results import format as stored
from harness.results.format import Result
from harness.results.privacy import public_result, public_slices
from harness.results.store import Record
from harness.runs.cache import cached_baselines, current_image, versions
from harness.runs.entrant import Entrant
from harness.runs.steps import Evaluation
from harness.scoring import baselines
from harness.scoring.outside import OutsideMetrics
from harness.scoring.summary import summarise
from harness.specs.models import Weights
from harness.specs.shipped import Shelf, shipped
from harness.specs.submission import Submission
from harness.specs.task import Task


def _reference(shelf: Shelf, spec: Task | Submission) -> str:
    is_shipped = spec.file.resolve() in {file.resolve() for file in shipped(shelf).values()}
    return spec.file.stem if is_shipped else spec.file.name


def task_info(task: Task) -> stored.TaskInfo:
    return stored.TaskInfo(
        **task.model_dump(include={"name", "kind", "board", "description", "homepage", "licence", "citation"}),
        title=task.title or task.name,
        reference=_reference("tasks", task),
        primary=task.primary_metric,
        labels=list(task.labels) if task.kind in ("classification", "explanation") else [],
        extra_metrics=[name for name in task.extra_metrics if isinstance(name, str)],
        outside_metrics=[metric.label for metric in task.outside_metrics],
        reported=[
            stored.ReportedScore(**score.model_dump() | {"metric": score.metric or task.primary_metric})
            for score in task.reported
        ],
    )


def data_info(dataset: Dataset) -> stored.DataInfo:
    return stored.DataInfo(
        parts=dataset.parts,
        sizes={name: len(split) for name, split in dataset.splits.items()},
        groups=len({example.item.group for example in dataset.splits["test"]}),
        filtered=dataset.filtered,
        not_sampled=dataset.not_sampled,
        overlap=dataset.overlap,
    )


def _regime(submission: Submission, task: Task) -> stored.Regime:
    seen = {Path(reference).name.casefold() for reference in submission.model.trained_on}
    if submission.trains_on_tasks or seen & {task.name.casefold(), task.file.name.casefold()}:
        return "trained on the task"
    if task.kind == "explanation":
        return "probed"
    model = submission.model
    if isinstance(model, Weights) and not model.pretrained and submission.training:
        return "trained from scratch"
    is_tuned = model.trained_on or (isinstance(model, Weights) and model.adapter)
    if submission.checkpoint_count or is_tuned or submission.method.name == "classifier":
        return "fine-tuned on other text"
    return "few-shot" if submission.method.shot_count or task.shots else "zero-shot"


def bare_result(submission: Submission, task: Task, status: stored.Status, error: str | None = None) -> Result:
    """A result that says only what was run and how that ended."""
    return Result(
        status=status,
        error=error,
        date=datetime.now(UTC),
        task=task_info(task),
        submission=stored.SubmissionInfo(
            name=submission.name,
            title=submission.title or submission.name,
            description=submission.description,
            reference=_reference("submissions", submission),
            regime=_regime(submission, task),
            spec=submission.resolved(),
        ),
    )


def complete_record(entrant: Entrant, dataset: Dataset, evaluation: Evaluation, outside: OutsideMetrics) -> Record:
    submission, model = entrant.submission, entrant.model
    result = bare_result(submission, dataset.task, "complete")
    outputs = [output for _, output in evaluation.outputs.values()]
    timings: defaultdict[str, float] = defaultdict(float)
    for phase, output in evaluation.outputs.values():
        timings[phase] += output.seconds
    costs = [output.cost for output in outputs if output.cost is not None]
    sizes = [
        None,
        *(out.parameters for phase, out in evaluation.outputs.values() if out.parameters and phase != "judge"),
    ]
    result.model = stored.ModelInfo(name=result.submission.spec["model"]["name"], parameters=sizes[-1])
    if isinstance(model, LocalModel):
        used = entrant.checkpoints.get(str(evaluation.test.candidate.settings.get("checkpoint")), model)
        result.model.commit = None if model.folder else model.identity
        result.model.weights = used.identity if used.folder else None
        result.model.adapter = used.adapter.identity if used.adapter else None
    result.submission.key = entrant.key
    details = {
        "n": len(dataset.splits["test"]),
        "fingerprint": dataset.fingerprint,
        "limit": dataset.limit,
        "data": data_info(dataset),
        "seeds": list(evaluation.seeds),
        "one_sample": evaluation.is_random and len(evaluation.seeds) == 1,
        "selected": evaluation.test.candidate.settings,
        "candidates": [attempt.candidate for attempt in evaluation.dev],
        "counts": stored.Counts(empty_elaborations=sum(map(lacks_elaboration, evaluation.test.items))),
        "chance": baselines.chance(dataset),
        "training": evaluation.training,
        "probe": evaluation.probe,
        "metrics": outside.score(evaluation.test.rows),
        "higher_is_better": dataset.grader.higher_is_better if dataset.grader else {},
        "versions": _versions([versions("numpy"), *(output.versions for output in outputs)]),
        "device": ", ".join(dict.fromkeys(output.device for output in outputs)),
        "image": current_image(),
        "timings": {phase: round(seconds, 1) for phase, seconds in timings.items()},
        "cost": sum(costs) if costs else None,
    }
    slices = {example.item.id: public_slices(example.slices) for example in dataset.splits["test"]}
    return summarise(
        Record(
            public_result(result.model_copy(update=details)),
            [replace(row, slices=slices[row.id]) for row in evaluation.test.rows],
            [replace(row, candidate=number) for number, attempt in enumerate(evaluation.dev) for row in attempt.rows],
            cached_baselines(dataset),
        )
    )


def _versions(reports: list[dict[str, str]]) -> dict[str, str]:
    """Cached jobs may have run under other versions than this run's; all are listed."""
    names = sorted({name for report in reports for name in report})
    return {name: ", ".join(dict.fromkeys(report[name] for report in reports if name in report)) for name in names}
