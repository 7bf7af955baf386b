"""For notebooks: run submissions, load results as data frames, and compare them."""

from collections.abc import Sequence
from os import PathLike, fspath
from pathlib import Path

import pandas
from pydantic import TypeAdapter

from harness import files
from harness.backends.spending import Spending
from harness.devices import device_names
from harness.errors import InputError
from harness.jobs.options import Options
from harness.results.format import Prediction, Result
from harness.results.store import outdated, read_predictions, read_submission, submission_folders
from harness.runs import run as runner
from harness.scoring import gate
from harness.submissions.selection import select
from harness.terminal import progress, remark
from harness.types import Grants

PathName = str | PathLike[str]

_COLUMNS = ["submission", "task", "status", "metric", "value", "low", "high", "primary", "n", "limit", "fingerprint"]


def run(
    submissions: PathName | Sequence[PathName],
    tasks: PathName | Sequence[PathName] = (),
    *,
    out: PathName = "runs",
    limit: int | None = None,
    device: str = "auto",
    max_cost: float | None = None,
    allow_hosts: str | Sequence[str] = (),
    allow_code: bool = False,
) -> pandas.DataFrame:
    """As `harness run`, with its results as `load_results` gives them. An error is raised once all have run."""
    if limit is not None and limit < 1:
        raise InputError("limit is at least 1")
    grants = Grants(_several(allow_hosts), allow_code)
    options = Options(Path(out), limit, device_names(device), grants, Spending(max_cost), progress, remark)
    selection = select(_several(submissions), _several(tasks))
    reports = runner.run(selection, _several(tasks), options)
    runner.render_pages(reports, options.out)
    errors = [*selection.refused.values(), *(e for r in reports for e in filter(None, [r.refusal, *r.errors]))]
    if errors:
        raise errors[0]
    return _frame([(r.submission.name, r.results[task.name], "complete") for r in reports for task in r.tasks])


def load_results(folder: PathName | None = None) -> pandas.DataFrame:
    """A row for each metric of each result in a folder of any level, or by default of the published results.

    A result that is not complete has one row, with its status and no metric.
    """
    root = files.published_results() if folder is None else Path(folder)
    found = []
    for place in submission_folders(root) or [root]:
        results = [stored.result for stored in read_submission(place).values()]
        name = results[0].submission.name if (place / "result.json").exists() else place.resolve().name
        found += [(name, each, "earlier version" if outdated(each, results) else each.status) for each in results]
    return _frame(found)


def load_predictions(folder: PathName) -> pandas.DataFrame:
    """A row for each test item and seed of one result, such as runs/gpt2/snli."""
    stored, *others = read_submission(Path(folder)).values()
    if others or stored.result.status != "complete":
        raise InputError(f"{folder} is not one complete result; name a folder such as runs/SUBMISSION/TASK")
    rows = TypeAdapter(list[Prediction]).dump_python(read_predictions(stored.folder, stored.result))
    return pandas.json_normalize(rows).dropna(axis="columns", how="all")


def compare(
    base: PathName,
    new: PathName,
    *,
    tasks: str | Sequence[str] = (),
    metric: str | None = None,
    margin: float = 0.0,
    exact: bool = False,
) -> gate.Comparison:
    """As `harness compare`. It has the fields of the JSON format: `passed`, and a verdict in each of `tasks`.

    A task that can't be tested raises nothing: it has that verdict and a `cause`, and `passed` is false.
    """
    return gate.compare(files.result_or_published(Path(base)), Path(new), margin, exact, _several(tasks), metric)


def _several(values: PathName | Sequence[PathName]) -> list[str]:
    return [fspath(values)] if isinstance(values, str | PathLike) else [fspath(value) for value in values]


def _frame(results: Sequence[tuple[str, Result, str]]) -> pandas.DataFrame:
    rows = [
        {"submission": name, "task": result.task.name, "status": status, "metric": metric or None}
        | (result.metrics[metric].model_dump(include={"value", "low", "high"}) if metric else {})
        | {"primary": metric in ("", result.leading), **result.model_dump(include={"n", "limit", "fingerprint"})}
        for name, result, status in results
        for metric in result.metrics or [""]
    ]
    return pandas.DataFrame(rows, columns=_COLUMNS)
