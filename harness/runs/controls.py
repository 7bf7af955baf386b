"""The control of a submission, from its plan to its results under `_control/`. Nothing in it can fail a run."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.errors import HarnessError
from harness.jobs.cache import Cache
from harness.jobs.options import Options
from harness.kinds.base import Task
from harness.results.format import ControlInfo, Result
from harness.results.store import CONTROL, Record, amend, locked, read_record, set_aside, write_record
from harness.runs.plan import Plan
from harness.runs.preflight import Ready, cache_for, dry_run, preflight
from harness.submissions.controls import Control, control_of, is_same_on
from harness.submissions.loading import check_fit
from harness.submissions.submission import Submission

_CANT_ANSWER = "it can't answer the task"
FAILED = "its run failed"


@dataclass
class ControlRun:
    """A submission's control on each of its tasks. A reason for leaving it out is stored, so it quotes no message."""

    title: str
    submission: Submission | None = None
    tasks: list[Task] = field(default_factory=list)
    """Those that it is to be run on."""
    borrowed: list[str] = field(default_factory=list)
    """Those on which the run has it anyway, as a submission of its own."""
    left_out: dict[str, str] = field(default_factory=dict)
    titles: dict[str, str] = field(default_factory=dict)
    """What it is on each task."""
    ready: dict[str, Ready] = field(default_factory=dict)
    records: dict[str, Record] = field(default_factory=dict)
    may_lack_head: bool = False
    """Whether it is the model to which the recipe gives a head. That it can't answer is then no fault of the file."""

    def leave_out(self, task: str, reason: str, error: HarnessError, options: Options) -> None:
        self.left_out[task] = reason
        if not (self.may_lack_head and reason == _CANT_ANSWER):
            options.remark(f"{task}: {self.title} is left out as the control: {error}")


Runs = Sequence[tuple[Submission, Sequence[Task]]]


def choose_control(submission: Submission, tasks: Sequence[Task], runs: Runs, options: Options) -> ControlRun | None:
    try:
        control = control_of(submission)
    except HarnessError as error:
        options.remark(f"the control is left out: {error}")
        names = [task.name for task in tasks]
        return ControlRun(Path(str(submission.against)).stem, left_out=dict.fromkeys(names, "its file has a fault"))
    return _on_tasks(control, submission, tasks, runs, options) if control else None


def _on_tasks(
    control: Control, submission: Submission, tasks: Sequence[Task], runs: Runs, options: Options
) -> ControlRun:
    other, run = control.submission, ControlRun(control.title, control.submission)
    run.may_lack_head = submission.trains_on_tasks and not other.training and other.file == submission.file
    alike = [own for each, own in runs if each.name == other.name and each.file.samefile(other.file)]
    in_run = {task.file.resolve() for own in alike for task in own}
    for task in tasks:
        run.titles[task.name] = control.title_on(task)
        if is_same_on(task, submission, other):
            run.left_out[task.name] = "the change plays no part in this task"
        elif task.file.resolve() in in_run:
            run.borrowed.append(task.name)
        elif other.for_task(task).costs_money:
            run.left_out[task.name] = "it costs money"
        else:
            try:
                check_fit(other.for_task(task), task)
                run.tasks.append(task)
            except HarnessError as error:
                run.leave_out(task.name, _CANT_ANSWER, error, options)
    return run


def plan_with_control(submission: Submission, tasks: Sequence[Task], runs: Runs, options: Options) -> Plan:
    """The plan that --dry-run shows."""
    cache = cache_for(submission, tasks, options)
    plan, run = dry_run(submission, tasks, options, cache), choose_control(submission, tasks, runs, options)
    for task in run.tasks if run else ():
        assert run and run.submission
        try:
            own = dry_run(run.submission, [task], options, cache)
        except HarnessError as error:
            run.leave_out(task.name, _CANT_ANSWER, error, options)
            continue
        known = {step.job.key for step in plan.steps}
        plan.steps += [replace(s, title=f"control: {s.title}") for s in own.steps if s.job.key not in known]
        plan.downloads = list(dict.fromkeys([*plan.downloads, *own.downloads]))
    return plan


def prepare_control(run: ControlRun, own: Ready, options: Options, cache: Cache) -> None:
    """Each task is planned alone, so that one which the control can't answer costs it no other."""
    for task in run.tasks:
        assert run.submission
        try:
            run.ready[task.name] = preflight(run.submission, [task], options, cache, own)
        except HarnessError as error:
            run.leave_out(task.name, _CANT_ANSWER, error, options)


def store_control(out: Path, name: str, result: Result, run: ControlRun | None) -> Result:
    """Store the control of a complete result, and only then point the result at it."""
    task, folder = result.task.name, out / name / CONTROL / result.task.name
    with locked(out):
        record = run and (_borrowed(out, run, task) if task in run.borrowed else run.records.get(task))
        if record:
            write_record(folder, record)
        elif folder.is_dir():
            set_aside(folder)
        if not run:
            return result
        key = record.result.submission.key if record else None
        left_out = None if record else run.left_out.get(task, FAILED)
        result = result.model_copy(
            update={"control": ControlInfo(title=run.titles.get(task, run.title), key=key, left_out=left_out)}
        )
        amend(out / name / task, result)
    return result


def _borrowed(out: Path, run: ControlRun, task: str) -> Record | None:
    """The run has marked or stored each of its tasks, so no earlier result is taken for the control's."""
    assert run.submission
    record = read_record(out / run.submission.name / task)
    result = record.result.model_copy(update={"control": None, "curve": []})
    return replace(record, result=result, curve=()) if result.status == "complete" else None
