"""Commands on task and submission files: `validate`, `list` and `fetch`."""

import click

from harness.cli import options as shared
from harness.errors import HarnessError, InputError
from harness.terminal import complain, progress, say, show_table


@click.command()
@click.argument("references", metavar="FILE...", nargs=-1, required=True)
@shared.allow_code
@click.pass_context
def validate(ctx: click.Context, references: tuple[str, ...], allow_code: bool) -> None:
    """Check tasks and submissions, local data included, without loading a model."""
    from harness.authoring.checks import check

    status = 0
    for reference in references:
        try:
            findings = check(reference, allow_code=allow_code)
        except InputError as error:
            complain(str(error))
            status = error.exit_code
        else:
            say("\n  ".join([f"{reference}: ok", *findings]))
    ctx.exit(status)


@click.command()
@click.argument("references", metavar="[FILE]...", nargs=-1)
@click.pass_context
def fetch(ctx: click.Context, references: tuple[str, ...]) -> None:
    """Download and verify the data of tasks and submissions; by default, of all shipped tasks."""
    from harness.authoring.checks import check
    from harness.specs.shipped import shipped

    status = 0
    for reference in references or shipped("tasks"):
        try:
            say("\n".join(check(reference, download=True, progress=progress)))
        except HarnessError as error:
            complain(str(error))
            status = max(status, error.exit_code)
    ctx.exit(status)


@click.command("list")
def list_() -> None:
    """List the shipped tasks, submissions and boards, with those in this folder, and whether their data is here."""
    from harness.authoring.listing import listing

    for number, (header, rows) in enumerate(listing()):
        if number:
            say()
        show_table(header, rows)
