"""Commands for writing tasks and submissions: `new` and `show`."""

import json
import shlex
import sys
import textwrap
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from harness.cli import options as shared
from harness.cli.files import validate
from harness.terminal import progress, say, show_table

if TYPE_CHECKING:
    from harness.tasks.dataset import Dataset
    from harness.types import Example

_out = click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="The file to write; never replaced.")


@click.group()
def new() -> None:
    """Write a commented first draft of a task or a submission."""


@new.command("task")
@click.argument("data", metavar="FILE", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@_out
@click.option("--sheet", help="The sheet of a workbook.")
@click.pass_context
def new_task(ctx: click.Context, data: Path, out: Path | None, sheet: str | None) -> None:
    """Propose a task for a CSV, TSV, Excel, JSON or Parquet FILE."""
    from harness.authoring import drafts

    out = out or drafts.default_file(data.name.partition(".")[0])
    drafts.new_task(data, out, sheet)
    say(f"Wrote {out}. Check it with `harness show {shlex.quote(str(out))}`.")
    ctx.invoke(validate, references=(str(out),))


@new.command("submission")
@click.argument("model")
@_out
@click.option("--task", "tasks", metavar="NAME_OR_FILE", multiple=True, help="A task to list in it.")
@shared.allow_code
@click.pass_context
def new_submission(ctx: click.Context, model: str, out: Path | None, tasks: tuple[str, ...], allow_code: bool) -> None:
    """Propose a submission for MODEL, a hub id or a folder."""
    from harness.authoring import drafts

    out = out or drafts.default_file(Path(model).absolute().name)
    drafts.new_submission(model, out, tasks, allow_code)
    say(f"Wrote {out}. Run it with `harness run --submission {shlex.quote(str(out))}`.")
    ctx.invoke(validate, references=(str(out),))


@click.command()
@click.argument("reference", metavar="TASK", shell_complete=shared.complete_task)
@click.option(
    "--submission", metavar="FILE", shell_complete=shared.complete_submission, help="Show its prompts and truncation."
)
@click.option("--items", "count", type=click.IntRange(min=0), default=3, show_default=True, help="How many to print.")
@shared.allow_host
@shared.allow_code
def show(reference: str, submission: str | None, count: int, hosts: tuple[str, ...], allow_code: bool) -> None:
    """Print a task's split sizes, its label balance, and a few items as a model will see them."""
    from harness.authoring.previews import Preview
    from harness.submissions.loading import load_submission, load_tasks
    from harness.tasks.dataset import load_dataset
    from harness.tasks.loading import load_task
    from harness.tasks.splits import shuffled_groups
    from harness.types import Grants

    dataset, preview = load_dataset(load_task(reference), None, progress, allow_code), None
    task, test = dataset.task, dataset.splits["test"]
    say(f"{task.title or task.name}: {task.kind}, ranked by {task.primary_metric}", "bold")
    _show_splits(dataset)
    shown = [group[0] for group in shuffled_groups(test, "show")[:count]]
    shortened: set[str] = set()
    if submission and not dataset.grader:  # Another tool's task writes its own prompts.
        load_tasks(own := load_submission(submission).for_task(task), [reference])
        preview = Preview(own, dataset, Grants(hosts, allow_code))
        cut = [
            example for example, is_cut in zip(test, preview.shortened([e.item for e in test]), strict=True) if is_cut
        ]
        if (window := preview.counter.window) < sys.maxsize:
            say(f"{own.name} shortens {len(cut):,} of the test items, for its window of {window:,} tokens.")
        if own.method.imagination:
            say("The model's elaboration is added to these when it runs.")
        shortened = {example.item.id for example in cut}
        shown += cut[:1] if count and not any(example.item.id in shortened for example in shown) else []
    for example in shown:
        say(f"\nItem {example.item.id}" + (", shortened" if example.item.id in shortened else ""), "bold")
        for role, text in [
            *(preview.lines(example.item) if preview else _texts(example, dataset)),
            *_answer(example, dataset),
        ]:
            written = json.dumps(text, ensure_ascii=False) if role == "option" else text  # Its first space counts.
            say(f"{role + ':':<12}" + textwrap.indent(written, " " * 12)[12:] if written.strip() else f"{role}:")


def _texts(example: "Example", dataset: "Dataset") -> list[tuple[str, str]]:
    item = dataset.grader.shown(example.item) if dataset.grader else example.item
    return [
        *(pair for pair in item.texts.items() if pair[1]),
        *((dataset.task.CHOICE_NAME, choice) for choice in item.choices),
    ]


def _answer(example: "Example", dataset: "Dataset") -> list[tuple[str, str]]:
    label = [("label", dataset.task.label_text(example.item, example.label))] if "label" in dataset.task.fields else []
    return [*label, *(("human", text) for text in example.explanations)]


def _show_splits(dataset: "Dataset") -> None:
    def balance(split: list["Example"]) -> str:
        counts = Counter(example.label for example in split if "label" in dataset.task.fields)
        word = "" if dataset.task.HAS_CLASSES else "option "
        return ", ".join(f"{word}{label} {counts[label] / len(split):.0%}" for label in sorted(counts, key=str))

    rows = [
        [name, f"{len(split):,}", f"{len({example.item.group for example in split}):,}", balance(split)]
        for name in ("train", "dev", "test")
        if (split := dataset.splits.get(name))
    ]
    show_table(["Split", "Items", "Groups", "Labels"], rows, numeric=["Items", "Groups"])
