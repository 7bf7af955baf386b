"""Commands on task and submission files: `validate`, `list` and `fetch`."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import click

from harness.cli import options as shared
from harness.errors import HarnessError, InputError
from harness.terminal import complain, progress, say, show_table

if TYPE_CHECKING:
    from harness.specs.sources import Corpus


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
    """Download and verify the data of tasks and submissions; by default, what the laptop submissions need."""
    from harness.authoring.checks import check

    status = 0
    tasks, corpora = (references, []) if references else _for_laptops()
    steps = [partial(check, reference, download=True, progress=progress) for reference in tasks]
    for step in [*steps, *(partial(_fetch_corpus, corpus) for corpus in corpora)]:
        try:
            say("\n".join(step()))
        except HarnessError as error:
            complain(str(error))
            status = max(status, error.exit_code)
    ctx.exit(status)


def _for_laptops() -> tuple[Sequence[str], list["Corpus"]]:
    """The tasks and corpora of the shipped submissions that have a published result, all of which two cores made."""
    from harness.files import published_results
    from harness.specs.shipped import shipped
    from harness.submissions.loading import load_submissions

    arms = [arm for name in shipped("submissions") for arm in load_submissions(name)]
    chosen = [arm for arm in arms if (published_results() / arm.name).is_dir()]
    corpora = {corpus.sha256: corpus for each in chosen for corpus in each.corpora if corpus.url}
    return sorted({task for each in chosen for task in each.tasks}), list(corpora.values())


def _fetch_corpus(corpus: "Corpus") -> list[str]:
    from harness.data.fetch import fetch

    return [f"corpus {corpus.filename}: {fetch(corpus, progress).stat().st_size:,} bytes"]


@click.command("list")
def list_() -> None:
    """List the shipped tasks, submissions and boards, with those in this folder, and whether their data is here."""
    from harness.authoring.listing import listing

    for number, (header, rows) in enumerate(listing()):
        if number:
            say()
        show_table(header, rows)
