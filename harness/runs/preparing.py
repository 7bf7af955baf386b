"""From a submission and its tasks to a plan, with all that it needs on this machine."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.data.dataset import Dataset, check_local_files, load_dataset, missing_downloads
from harness.data.fetch import fetch, locate
from harness.models.source import LocalModel, fetch_weights, has_weights
from harness.runs.affording import check_disk, check_payment
from harness.runs.entrant import Entrant, resolve_entrant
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
    plan = make_plan(resolve_entrant(submission, options.grants), list(datasets.values()))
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
    entrant = resolve_entrant(submission, options.grants)
    datasets = {task.name: loaded.get(task.name) or _load(task, options) for task in tasks}
    for corpus in corpora:
        fetch(corpus, options.progress)
    plan = make_plan(entrant, list(datasets.values()))
    check_payment(plan, options.spending.cap)
    check_disk(plan.steps)
    for model in plan.models_to_run:
        if isinstance(model, LocalModel):
            if not (options.container or options.ray):
                from harness.models.devices import choose_device

                list(map(choose_device, options.device.split(",")))
            fetch_weights(model)
    return Prepared(entrant, datasets, outside, plan)


def _at_hand(tasks: Sequence[Task], options: Options) -> dict[str, Dataset]:
    for task in tasks:
        check_local_files(task)
    return {task.name: _load(task, options) for task in tasks if not missing_downloads(task)}


def _load(task: Task, options: Options) -> Dataset:
    return load_dataset(task, options.limit, options.progress, options.grants.code)
