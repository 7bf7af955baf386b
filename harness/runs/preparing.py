"""From a submission and its tasks to a plan, with all that it needs on this machine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from harness.data.dataset import Dataset, check_local_files, load_dataset, missing_downloads
from harness.data.fetch import fetch, locate
from harness.models.adapter_files import INSTALL_ADAPTERS, has_adapters_library
from harness.models.endpoint import Endpoint
from harness.models.requests import Request
from harness.models.served import identify, last_seen
from harness.models.source import LocalModel, fetch_weights, has_weights
from harness.runs.affording import check_disk, check_payment
from harness.runs.cache import cached_output, stored_output
from harness.runs.entrant import Entrant, needs_adapters_library, resolve_entrant
from harness.runs.housekeeping import remember_output_folder
from harness.runs.jobs import Elaborate, Predict
from harness.runs.options import Options
from harness.runs.plan import Plan, make_plan
from harness.scoring.outside import OutsideMetrics
from harness.specs.submission import Submission
from harness.specs.task import Task


@dataclass(frozen=True)
class Prepared:
    entrant: Entrant
    datasets: dict[str, Dataset]
    outside_metrics: dict[str, OutsideMetrics]
    plan: Plan


def dry_run(submission: Submission, tasks: Sequence[Task], options: Options) -> Plan:
    """The plan. Nothing is downloaded but the model's configuration and tokenizer, and no result is touched."""
    datasets = _at_hand(tasks, options)
    _, plan = _plan(_resolve(submission, tasks, options), list(datasets.values()))
    plan.steps = [
        replace(step, title=f"{step.title} (only if an upgrade changed its inputs)")
        if not step.cached and stored_output(step.job.key)
        else step
        for step in plan.steps
    ]
    plan.unplanned = [task.name for task in tasks if task.name not in datasets]
    plan.downloads = [
        *dict.fromkeys(file for task in tasks for file in missing_downloads(task)),
        *(corpus.filename for grid in submission.training for corpus in grid.corpora if not locate(corpus)),
        *(f"the weights of {m.name}" for m in plan.models_to_run if isinstance(m, LocalModel) and not has_weights(m)),
    ]
    return plan


def prepare(submission: Submission, tasks: Sequence[Task], options: Options) -> Prepared:
    """Everything that can be checked on this machine is checked before anything is downloaded."""
    loaded = _at_hand(tasks, options)
    outside = {task.name: OutsideMetrics(task, options.grants.code) for task in tasks}
    corpora = [corpus for grid in submission.training for corpus in grid.corpora]
    for corpus in corpora:
        if corpus.find:
            fetch(corpus)
    entrant = _resolve(submission, tasks, options)
    datasets = {task.name: loaded.get(task.name) or _load(task, options) for task in tasks}
    for corpus in corpora:
        fetch(corpus, options.progress)
    entrant, plan = _checked_plan(entrant, list(datasets.values()), options)
    check_disk(plan.steps)
    for model in plan.models_to_run:
        if isinstance(model, LocalModel):
            if not (options.container or options.ray):
                from harness.models.devices import choose_device

                list(map(choose_device, options.device.split(",")))
            fetch_weights(model)
    remember_output_folder(options.out)
    return Prepared(entrant, datasets, outside, plan)


def _resolve(submission: Submission, tasks: Sequence[Task], options: Options) -> Entrant:
    entrant = resolve_entrant(submission, options.grants)
    if needs_adapters_library(entrant, tasks) and not (options.container or has_adapters_library()):
        raise submission.fault([], INSTALL_ADAPTERS)
    return entrant


def _plan(entrant: Entrant, datasets: Sequence[Dataset]) -> tuple[Entrant, Plan]:
    """Servers are taken to hold the models that they held on the last run."""
    return _with_versions(entrant, make_plan(entrant, datasets), datasets, last_seen)


def _checked_plan(entrant: Entrant, datasets: Sequence[Dataset], options: Options) -> tuple[Entrant, Plan]:
    entrant, plan = _plan(entrant, datasets)
    check_payment(plan, options.spending.cap)
    ask = partial(identify, spending=options.spending, remark=options.remark)
    entrant, plan = _with_versions(entrant, plan, datasets, ask)
    if not all(step.cached for step in plan.steps):
        # New jobs may read the files of cached ones, so those are now read in full, while the plan can still change.
        damaged = [step for step in plan.steps if step.cached and not cached_output(step.job.key, thorough=True)]
        plan = make_plan(entrant, datasets) if damaged else plan
    check_payment(plan, options.spending.cap)
    return entrant, plan


def _with_versions(
    entrant: Entrant, plan: Plan, datasets: Sequence[Dataset], find: Callable[[Endpoint, Request[Any]], Endpoint]
) -> tuple[Entrant, Plan]:
    """`find` gives a served model its version, from the first request that it is to get."""
    found: dict[object, Any] = {}
    for job in (step.job for step in plan.steps):
        if isinstance(job, Elaborate | Predict) and isinstance(job.model, Endpoint) and job.model not in found:
            found[job.model] = find(job.model, job.request() if isinstance(job, Elaborate) else job.prepare().request)
    if all(old == new for old, new in found.items()):
        return entrant, plan
    model, elaborator = found.get(entrant.model, entrant.model), found.get(entrant.elaborator, entrant.elaborator)
    entrant = replace(entrant, model=model, elaborator=elaborator)
    return entrant, make_plan(entrant, datasets)


def _at_hand(tasks: Sequence[Task], options: Options) -> dict[str, Dataset]:
    for task in tasks:
        check_local_files(task)
    return {task.name: _load(task, options) for task in tasks if not missing_downloads(task)}


def _load(task: Task, options: Options) -> Dataset:
    return load_dataset(task, options.limit, options.progress, options.grants.code)
