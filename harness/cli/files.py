"""Commands on task and submission files: `validate`, `list` and `fetch`."""

import click

from harness.cli import options as shared
from harness.cli.output import complain, progress, say, show_table
from harness.errors import InputError


@click.command()
@click.argument("references", metavar="FILE...", nargs=-1, required=True)
@shared.allow_code
@click.pass_context
def validate(ctx: click.Context, references: tuple[str, ...], allow_code: bool) -> None:
    """Check tasks and submissions, local data included, without loading a model."""
    from harness.runs.checks import check
    from harness.specs.loading import load_any

    status = 0
    for reference in references:
        try:
            findings = list(check(load_any(reference), allow_code=allow_code))
        except InputError as error:
            complain(str(error))
            status = error.exit_code
        else:
            say("\n  ".join([f"{reference}: ok", *findings]))
    ctx.exit(status)


@click.command()
@click.argument("references", metavar="[FILE]...", nargs=-1)
def fetch(references: tuple[str, ...]) -> None:
    """Download and verify the data of tasks and submissions; by default, of all shipped tasks."""
    from harness.runs.checks import check
    from harness.specs.loading import load_any
    from harness.specs.shipped import shipped

    for spec in [load_any(reference) for reference in references or shipped("tasks")]:
        for finding in check(spec, download=True, progress=progress):
            say(finding)


@click.command("list")
def list_() -> None:
    """List the shipped tasks and submissions, which can be named without a path."""
    from harness.files import published_results
    from harness.specs.loading import load_submission, load_task
    from harness.specs.shipped import shipped

    show_table(
        ["Task", "Kind", "Board", "Title"],
        ([task.name, task.kind, task.board or "", task.title] for task in map(load_task, shipped("tasks"))),
    )
    say()
    show_table(
        ["Submission", "Method", "Published", "Title"],
        (
            [each.name, each.method.name, "yes" if (published_results() / each.name).is_dir() else "", each.title]
            for each in map(load_submission, shipped("submissions"))
        ),
    )
