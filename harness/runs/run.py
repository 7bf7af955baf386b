"""A run: plan each submission, fetch what it needs, carry out the jobs, and store what came of each task."""

import contextlib
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.errors import HarnessError, IncompleteError, InputError
from harness.results.format import BAD_INPUT, Result, Status
from harness.results.store import OVERALL_BEST, Record, locked, write_record
from harness.runs.cache import jobs_of_image
from harness.runs.driver import Launcher, drive
from harness.runs.flow import evaluate, overall_best, wants_overall_best
from harness.runs.housekeeping import live_run
from harness.runs.launchers import images, launcher_for
from harness.runs.options import Options
from harness.runs.plan import check_disk
from harness.runs.preparing import Prepared, prepare
from harness.runs.records import bare_result, complete_record
from harness.runs.steps import Evaluation, Flow
from harness.runs.texts import save_texts
from harness.specs.submission import Submission
from harness.specs.task import Task


@dataclass(eq=False)
class Report:
    """What came of one submission."""

    submission: Submission
    tasks: Sequence[Task]
    results: dict[str, Result] = field(default_factory=dict)
    overall_best: dict[str, Result] = field(default_factory=dict)
    checkpoints: list[Path] = field(default_factory=list)
    """The folders of the trained checkpoints that dev chose."""
    errors: list[HarnessError] = field(default_factory=list)
    refusal: HarnessError | None = None
    """Why it could not start."""


def run_all(runs: Sequence[tuple[Submission, Sequence[Task]]], options: Options) -> list[Report]:
    """Every result.json is first marked unfinished, so that however the run ends, none of them is stale."""
    reports = [Report(submission, tasks) for submission, tasks in runs]
    for report in reports:
        _mark_the_rest(report, options, "unfinished", "the run is still going, or it ended before this task")
        report.results.clear()
    with _marking_failure(reports, options), live_run():
        image = images.image_id(options, options.container) if options.container else None
        with jobs_of_image(image):
            ready = {report: prepared for report in reports if (prepared := _prepare(report, options))}
            steps = list({step.job.key: step for each in ready.values() for step in each.plan.steps}.values())
            check_disk(steps)
            if ready:
                options.remark(f"jobs: {len(steps)}, of which cached: {sum(step.cached for step in steps)}")
                with launcher_for(options, [step.job for step in steps if not step.cached], image) as launcher:
                    _evaluate_overall_best(ready, _evaluate(ready, launcher, options), launcher, options)
    return reports


def _prepare(report: Report, options: Options) -> Prepared | None:
    try:
        return prepare(report.submission, report.tasks, options)
    except HarnessError as error:
        report.refusal = error
        _mark_the_rest(report, options, "failed", _textless(error))
        return None


def _evaluate(ready: dict[Report, Prepared], launcher: Launcher, options: Options) -> dict[Report, list[Evaluation]]:
    done: dict[Report, list[Evaluation]] = {report: [] for report in ready}
    flows = {
        (r, name): evaluate(each.entrant, data) for r, each in ready.items() for name, data in each.datasets.items()
    }
    for (report, name), outcome in drive(flows, launcher):
        try:
            if isinstance(outcome, HarnessError):
                raise outcome
            report.results[name] = _store(options, Path(report.submission.name, name), ready[report], outcome)
            report.checkpoints += outcome.checkpoints
            done[report].append(outcome)
        except HarnessError as error:
            report.errors.append(error)
            status: Status = "incomplete" if isinstance(error, IncompleteError) else "failed"
            _mark(report, ready[report].datasets[name].task, options, status, _textless(error))
    return done


def _evaluate_overall_best(
    ready: dict[Report, Prepared], done: dict[Report, list[Evaluation]], launcher: Launcher, options: Options
) -> None:
    flows: dict[tuple[Report, str], Flow[Evaluation]] = {}
    for report, each in ready.items():
        is_wanted = wants_overall_best(report.submission, list(each.datasets.values())) and not report.errors
        if is_wanted and (best := overall_best(done[report])):
            with locked(options.out):
                shutil.rmtree(options.out / report.submission.name / OVERALL_BEST, ignore_errors=True)
            flows |= {(report, name): evaluate(each.entrant, data, best) for name, data in each.datasets.items()}
    for (report, name), outcome in drive(flows, launcher):
        if isinstance(outcome, HarnessError):
            report.errors.append(outcome)
        else:
            place = Path(report.submission.name, OVERALL_BEST, name)
            report.overall_best[name] = _store(options, place, ready[report], outcome)


def _store(options: Options, place: Path, prepared: Prepared, evaluation: Evaluation) -> Result:
    task = place.name
    record = complete_record(prepared.entrant, prepared.datasets[task], evaluation, prepared.outside_metrics[task])
    save_texts(record.result, evaluation.test.items[: record.result.n])
    with locked(options.out):
        write_record(options.out / place, record)
    return record.result


@contextlib.contextmanager
def _marking_failure(reports: Sequence[Report], options: Options) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        is_interrupt = isinstance(error, KeyboardInterrupt)
        with contextlib.suppress(
            OSError
        ):  # on a full disk they stay unfinished, and the first error is the one to show
            for report in reports:
                reason = "the run was interrupted" if is_interrupt else _textless(error)
                _mark_the_rest(report, options, "interrupted" if is_interrupt else "failed", reason)
        raise


def _mark(report: Report, task: Task, options: Options, status: Status, error: str) -> None:
    report.results[task.name] = bare_result(report.submission, task, status, error)
    with locked(options.out):
        write_record(options.out / report.submission.name / task.name, Record(report.results[task.name]))


def _mark_the_rest(report: Report, options: Options, status: Status, error: str) -> None:
    for task in report.tasks:
        if task.name not in report.results:
            _mark(report, task, options, status, error)


def _textless(error: BaseException) -> str:
    """A message may quote a data file or name a path, and a result holds neither."""
    if isinstance(error, IncompleteError):
        return "some requests have no reply yet; run again to continue"
    return BAD_INPUT if isinstance(error, InputError) else "the run failed; run again to see why"
