"""A run on this machine: plan, fetch, carry out the jobs, and store what came of each task."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.data.dataset import Dataset, check_local_files, load_dataset, missing_downloads
from harness.data.fetch import fetch, locate
from harness.errors import HarnessError, IncompleteError, InputError
from harness.models.source import LocalModel, fetch_weights, has_weights
from harness.models.spending import Spending
from harness.results.format import Result, Status
from harness.results.store import OVERALL_BEST, Record, write_record
from harness.runs.driver import OneAtATime, drive
from harness.runs.entrant import Entrant, resolve_entrant
from harness.runs.flow import evaluate, overall_best, wants_overall_best
from harness.runs.plan import Plan, check_payment, make_plan
from harness.runs.records import bare_result, complete_record
from harness.runs.steps import Evaluation
from harness.runs.texts import save_texts
from harness.runs.worker import Worker
from harness.specs.submission import Submission
from harness.specs.task import Task
from harness.types import Progress, no_progress


@dataclass(frozen=True)
class Options:
    """What the person running chooses. None of it comes from a submission."""

    out: Path = Path("runs")
    limit: int | None = None
    device: str = "auto"
    allowed_hosts: Sequence[str] = ()
    spending: Spending = field(default_factory=lambda: Spending(None))
    progress: Progress = no_progress
    on_plan: Callable[[Plan], None] = lambda plan: None


@dataclass
class Report:
    results: dict[str, Result] = field(default_factory=dict)
    overall_best: dict[str, Result] = field(default_factory=dict)
    checkpoints: list[Path] = field(default_factory=list)
    """The folders of the trained checkpoints that dev chose."""
    errors: list[HarnessError] = field(default_factory=list)


def dry_run(submission: Submission, tasks: Sequence[Task], options: Options) -> Plan:
    """The plan. Nothing is downloaded but the model's configuration and tokenizer, and no result is touched."""
    for task in tasks:
        check_local_files(task)
    missing = {task.name: missing_downloads(task) for task in tasks}
    datasets = [load_dataset(task, options.limit) for task in tasks if not missing[task.name]]
    plan = make_plan(resolve_entrant(submission, options.allowed_hosts), datasets)
    plan.unplanned = [name for name, files in missing.items() if files]
    plan.downloads = [
        *dict.fromkeys(file for files in missing.values() for file in files),
        *(corpus.filename for grid in submission.training for corpus in grid.corpora if not locate(corpus)),
        *(f"the weights of {m.name}" for m in plan.models_to_run if isinstance(m, LocalModel) and not has_weights(m)),
    ]
    return plan


def run_all(runs: Sequence[tuple[Submission, Sequence[Task]]], options: Options) -> Iterator[Report]:
    """Every result.json is first marked unfinished, so that however the runs end, none of them is stale."""
    for submission, tasks in runs:
        for task in tasks:
            result = bare_result(submission, task, "unfinished", "the run is still going, or it ended before this task")
            write_record(options.out / submission.name / task.name, Record(result))
    for submission, tasks in runs:
        yield _run(submission, tasks, options)


def _run(submission: Submission, tasks: Sequence[Task], options: Options) -> Report:
    folder, report = options.out / submission.name, Report()

    def mark(task: Task, status: Status, error: str) -> None:
        report.results[task.name] = bare_result(submission, task, status, error)
        write_record(folder / task.name, Record(report.results[task.name]))

    def mark_the_rest(status: Status, error: str) -> None:
        for task in tasks:
            if task.name not in report.results:
                mark(task, status, error)

    try:
        entrant, datasets = _prepare(submission, tasks, options)
        worker = OneAtATime(Worker(options.device, options.spending, options.progress).run)
        done: list[Evaluation] = []
        for name, outcome in drive({name: evaluate(entrant, data) for name, data in datasets.items()}, worker):
            if isinstance(outcome, HarnessError):
                report.errors.append(outcome)
                mark(
                    datasets[name].task,
                    "incomplete" if isinstance(outcome, IncompleteError) else "failed",
                    _textless(outcome),
                )
            else:
                done.append(outcome)
                report.checkpoints += outcome.checkpoints
                report.results[name] = _store(folder / name, entrant, datasets[name], outcome)
        if (
            wants_overall_best(submission, list(datasets.values()))
            and not report.errors
            and (best := overall_best(done))
        ):
            shutil.rmtree(folder / OVERALL_BEST, ignore_errors=True)
            for name, outcome in drive({n: evaluate(entrant, data, best) for n, data in datasets.items()}, worker):
                if isinstance(outcome, HarnessError):
                    report.errors.append(outcome)
                else:
                    report.overall_best[name] = _store(folder / OVERALL_BEST / name, entrant, datasets[name], outcome)
    except KeyboardInterrupt:
        mark_the_rest("interrupted", "the run was interrupted")
        raise
    except Exception as error:
        mark_the_rest("failed", _textless(error))
        raise
    return report


def _textless(error: Exception) -> str:
    """A message may quote a data file or name a path, and a result holds neither."""
    if isinstance(error, IncompleteError):
        return "some requests have no reply yet; run again to continue"
    return (
        "bad input; run again to see the message"
        if isinstance(error, InputError)
        else "the run failed; run again to see why"
    )


def _prepare(submission: Submission, tasks: Sequence[Task], options: Options) -> tuple[Entrant, dict[str, Dataset]]:
    """Everything that can be checked on this machine is checked before anything is downloaded."""
    for task in tasks:
        check_local_files(task)
    loaded = {task.name: load_dataset(task, options.limit) for task in tasks if not missing_downloads(task)}
    corpora = [corpus for grid in submission.training for corpus in grid.corpora]
    for corpus in corpora:
        if corpus.find:
            fetch(corpus)
    entrant = resolve_entrant(submission, options.allowed_hosts)
    datasets = {t.name: loaded.get(t.name) or load_dataset(t, options.limit, options.progress) for t in tasks}
    for corpus in corpora:
        fetch(corpus, options.progress)
    plan = make_plan(entrant, list(datasets.values()))
    check_payment(plan, options.spending.cap)
    options.on_plan(plan)
    for model in plan.models_to_run:
        if isinstance(model, LocalModel):
            from harness.models.devices import choose_device

            choose_device(options.device)
            fetch_weights(model)
    return entrant, datasets


def _store(folder: Path, entrant: Entrant, dataset: Dataset, evaluation: Evaluation) -> Result:
    record = complete_record(entrant, dataset, evaluation)
    save_texts(record.result, evaluation.test.items[: record.result.n])
    write_record(folder, record)
    return record.result
