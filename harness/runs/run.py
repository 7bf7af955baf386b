"""A run: plan each submission, fetch what it needs, carry out the jobs, and store what came of each task."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness import files
from harness.errors import HarnessError, InputError
from harness.jobs.cache import Cache
from harness.jobs.driver import Flow, Launcher, drive
from harness.jobs.launchers import launcher_for
from harness.jobs.options import Options
from harness.jobs.pruning import live_run
from harness.kinds.base import Task, kind_of
from harness.results.format import Result
from harness.results.store import (
    OVERALL_BEST,
    Record,
    displaced_results,
    displaced_since,
    locked,
    result_folders,
    set_aside,
    write_record,
)
from harness.results.texts import load_texts, save_texts
from harness.runs.controls import FAILED, ControlRun, choose_control, prepare_control, store_control
from harness.runs.flow import evaluate, for_overall_best, overall_best
from harness.runs.plan import Plan
from harness.runs.preflight import Ready, cache_for, check_disk, preflight
from harness.runs.record import complete_record
from harness.runs.status import mark, mark_refused
from harness.runs.task_flow import Evaluation
from harness.scoring.gate import against_control
from harness.site.render import check_target, render
from harness.submissions.selection import Selection
from harness.submissions.submission import Submission
from harness.types import Label


@dataclass(eq=False)
class Report:
    """What came of one submission."""

    submission: Submission
    tasks: Sequence[Task]
    results: dict[str, Result] = field(default_factory=dict)
    overall_best: dict[str, Result] = field(default_factory=dict)
    checkpoints: dict[Path, list[str]] = field(default_factory=dict)
    """The folders of the trained checkpoints that dev chose, each with the tasks that chose it."""
    sole_answers: dict[str, Label] = field(default_factory=dict)
    """For each task on which all test items got one answer, that answer."""
    errors: list[HarnessError] = field(default_factory=list)
    refusal: HarnessError | None = None
    """Why it could not start."""
    control: ControlRun | None = None
    verdict: str = ""
    """How it did against its control, with a sentence on each line."""


def run(selection: Selection, tasks: Sequence[str], options: Options) -> list[Report]:
    """Every result.json is marked first, so that however the run ends, none of them is stale."""
    check_target(options.out, with_texts=True)
    for reference in selection.refused:
        mark_refused(options.out, reference, tasks)
    reports = [Report(submission, own) for submission, own in selection.runs]
    if not reports:
        return []
    with _telling_displaced(reports, options):
        for report in reports:
            for task in report.tasks:
                mark(options.out, report.submission, task, None)
        _carry_out(reports, options)
        _store_controls(reports, options.out)
    return reports


def render_pages(reports: Sequence[Report], out: Path, remark: Callable[[str], None] | None = None) -> Path | None:
    """Unless no submission could start. Results that can't be read are named on the page, and to `remark`."""

    def on_damage(error: InputError) -> None:
        if remark:
            remark(f"left off the page: {error}")

    has_run = any(not report.refusal for report in reports)
    return render([out], out, files.published_results(), load_texts, on_damage) if has_run else None


def _carry_out(reports: Sequence[Report], options: Options) -> None:
    with _marking_failure(reports, options), live_run():
        for cache, group in _by_image(reports, options).items():
            ready = {report: found for report in group if (found := _prepare(report, options, cache))}
            check_disk(_together(ready.values()), cache)
            controls = _prepare_controls(ready, reports, options, cache)
            whole = _together([*ready.values(), *(each for run in controls for each in run.ready.values())])
            if ready:
                options.remark(f"jobs: {len(whole.steps)}, of which cached: {len(whole.steps) - len(whole.due)}")
                with launcher_for(options, whole.due, cache) as launcher:
                    _evaluate_overall_best(ready, _evaluate(ready, launcher, options), launcher, options)
                    _evaluate_controls(list(ready), launcher, options)


def _together(planned: Iterable[Ready]) -> Plan:
    return Plan(list({step.job.key: step for each in planned for step in each.plan.steps}.values()))


def _by_image(reports: Sequence[Report], options: Options) -> dict[Cache, list[Report]]:
    groups: dict[Cache, list[Report]] = {}
    for report in reports:
        groups.setdefault(cache_for(report.submission, report.tasks, options), []).append(report)
    return groups


def _prepare(report: Report, options: Options, cache: Cache) -> Ready | None:
    try:
        return preflight(report.submission, report.tasks, options, cache)
    except HarnessError as error:
        report.refusal = error
        _mark_the_rest(report, options, error)
        return None


def _evaluate(ready: dict[Report, Ready], launcher: Launcher, options: Options) -> dict[Report, dict[str, Evaluation]]:
    done: dict[Report, dict[str, Evaluation]] = {report: {} for report in ready}
    flows = {
        (r, name): evaluate(each.resolved, data) for r, each in ready.items() for name, data in each.datasets.items()
    }
    for (report, name), outcome in drive(flows, launcher):
        try:
            report.results[name] = _store(options, Path(report.submission.name, name), ready[report], outcome)
            assert isinstance(outcome, Evaluation)
            for folder in outcome.checkpoints:
                report.checkpoints.setdefault(folder, []).append(name)
            done[report][name] = outcome
            answer, *others = {row.prediction for row in outcome.test.rows}
            has_answers = kind_of(report.results[name]).has_answers(report.results[name])
            if answer is not None and not others and len(outcome.test.rows) > 1 and has_answers:
                report.sole_answers[name] = answer
        except HarnessError as error:
            report.errors.append(error)
            report.results[name] = mark(options.out, report.submission, ready[report].datasets[name].task, error)
    return done


def _evaluate_overall_best(
    ready: dict[Report, Ready], done: dict[Report, dict[str, Evaluation]], launcher: Launcher, options: Options
) -> None:
    flows: dict[tuple[Report, str], Flow[Evaluation]] = {}
    for report, each in ready.items():
        names = [] if report.errors else for_overall_best(report.submission, list(each.datasets.values()))
        if best := overall_best([done[report][name] for name in names]):
            with locked(options.out):
                for folder in result_folders(options.out / report.submission.name / OVERALL_BEST):
                    if folder.name not in names:  # The submission no longer lists this task.
                        set_aside(folder)
            flows |= {(report, name): evaluate(each.resolved, each.datasets[name], best) for name in names}
    for (report, name), outcome in drive(flows, launcher):
        try:
            place = Path(report.submission.name, OVERALL_BEST, name)
            report.overall_best[name] = _store(options, place, ready[report], outcome)
        except HarnessError as error:
            report.errors.append(error)


def _prepare_controls(
    ready: dict[Report, Ready], reports: Sequence[Report], options: Options, cache: Cache
) -> list[ControlRun]:
    runs = [(report.submission, report.tasks) for report in reports]
    for report, own in ready.items():
        report.control = choose_control(report.submission, report.tasks, runs, options)
        if report.control:
            prepare_control(report.control, own, options, cache)
    return [report.control for report in ready if report.control]


def _evaluate_controls(reports: Sequence[Report], launcher: Launcher, options: Options) -> None:
    flows = {
        (report, name): evaluate(each.resolved, each.datasets[name])
        for report in reports
        for name, each in (report.control.ready.items() if report.control else ())
        if report.results[name].status == "complete"
    }
    for (report, name), outcome in drive(flows, launcher):
        assert report.control
        try:
            report.control.records[name] = _record(name, report.control.ready[name], outcome)
        except HarnessError as error:
            report.control.leave_out(name, FAILED, error, options)


def _store_controls(reports: Sequence[Report], out: Path) -> None:
    for report in reports:
        for name, result in report.results.items():
            if result.status == "complete":
                report.results[name] = store_control(out, report.submission.name, result, report.control)
        if report.control and (comparison := against_control(out / report.submission.name)):
            report.verdict = comparison.text


def _record(task: str, ready: Ready, evaluation: Evaluation | HarnessError) -> Record:
    if isinstance(evaluation, HarnessError):
        raise evaluation
    return complete_record(ready.resolved, ready.datasets[task], evaluation, ready.evaluate_metrics[task], ready.image)


def _store(options: Options, place: Path, ready: Ready, evaluation: Evaluation | HarnessError) -> Result:
    record = _record(place.name, ready, evaluation)
    assert isinstance(evaluation, Evaluation)
    save_texts(record.result, evaluation.test.items[: record.result.n])
    with locked(options.out):
        write_record(options.out / place, record)
    return record.result


@contextlib.contextmanager
def _telling_displaced(reports: Sequence[Report], options: Options) -> Iterator[None]:
    """However the run ends, say where the results are that it displaced."""
    tasks = {options.out / r.submission.name / task.name: (r, task.name) for r in reports for task in r.tasks}
    before = {folder: displaced_results(folder) for folder in tasks}
    try:
        yield
    finally:
        for folder, (report, task) in tasks.items():
            is_complete = task in report.results and report.results[task].status == "complete"
            what = (
                "a result with another model, recipe, method, items or answers" if is_complete else "a complete result"
            )
            for place in displaced_since(folder, before[folder]):
                options.remark(f"this run displaced {what} from {folder}; it is now in {place}")


@contextlib.contextmanager
def _marking_failure(reports: Sequence[Report], options: Options) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        with contextlib.suppress(OSError):  # On a full disk they stay unfinished, and the first error is shown.
            for report in reports:
                _mark_the_rest(report, options, error)
        raise


def _mark_the_rest(report: Report, options: Options, ending: BaseException) -> None:
    for task in report.tasks:
        if task.name not in report.results:
            report.results[task.name] = mark(options.out, report.submission, task, ending)
