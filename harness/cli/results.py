"""Commands on stored results: `compare`, `leaderboard`, `publish` and `export`."""

from pathlib import Path

import click

from harness.cli import options as shared
from harness.errors import InputError
from harness.terminal import progress, say

_SITE = Path("leaderboard")
_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.argument("base", type=_FOLDER)
@click.argument("new", type=_FOLDER)
@click.option("--task", "tasks", metavar="NAME", multiple=True, help="Compare only these tasks of BASE.")
@click.option("--metric", metavar="NAME", help="Test this metric, not each task's primary one.")
@click.option("--margin", type=float, default=0.0, help="Tolerate a drop of this size, such as 0.02.")
@click.option("--exact", is_flag=True, help="Also fail if any prediction changed.")
@click.option(
    "--format", "format_", type=click.Choice(["table", "markdown", "json"], False), default="table", show_default=True
)
@click.pass_context
def compare(
    ctx: click.Context,
    base: Path,
    new: Path,
    tasks: tuple[str, ...],
    metric: str | None,
    margin: float,
    exact: bool,
    format_: str,
) -> None:
    """Compare two submissions' result folders, and exit 1 if NEW is significantly worse.

    BASE can also be the name of a published submission. A missing or incomplete task in NEW fails too.
    If nothing fails but a task can't be tested, the exit status is 2.
    """
    from harness.cli.comparison import show_comparison
    from harness.files import result_or_published
    from harness.scoring import gate

    comparison = gate.compare(result_or_published(base), new, margin, exact, tasks, metric)
    show_comparison(comparison, format_)
    ctx.exit(comparison.exit_status)


@click.command()
@click.option(
    "--results", type=_FOLDER, multiple=True, help="A folder of submissions' results.  [default: the published]"
)
@click.option("--out", type=_FOLDER, help=f"Where the pages go.  [default: {_SITE}]")
@click.option("--items", is_flag=True, help="Add pages with the items' text, from the cache. Don't publish those.")
def leaderboard(results: tuple[Path, ...], out: Path | None, items: bool) -> None:
    """Render the site from stored results."""
    from harness.files import published_folders
    from harness.results.texts import load_texts
    from harness.site.render import render

    if not out and results and (own := _SITE / "results").is_dir() and own.resolve() not in map(Path.resolve, results):
        raise InputError(f"this would replace the published pages in {_SITE}; name another folder with --out")
    say(f"Page: {render(results or published_folders()[:1], out or _SITE, texts=load_texts if items else None)}")


@click.command()
@click.argument("folders", metavar="FOLDER...", nargs=-1, required=True, type=_FOLDER)
@click.option("--task", "tasks", metavar="FILE", multiple=True, help="The file of a task that is not shipped.")
@click.option("--site", type=_FOLDER, default=_SITE, show_default=True, help="The site to publish to.")
@click.option("--check", is_flag=True, help="Check the results, and change nothing.")
@click.option("--by-project", is_flag=True, help="Mark them as run by the site's keepers, not as self-reported.")
@shared.allow_code
def publish(
    folders: tuple[Path, ...], tasks: tuple[str, ...], site: Path, check: bool, by_project: bool, allow_code: bool
) -> None:
    """Check complete results, copy them to SITE/results, and render the site.

    A FOLDER holds one submission's results, as runs/gpt2 does, or one result.
    """
    from harness.publishing import publish as publishing
    from harness.site.pages import PAGES
    from harness.site.render import check_target, render
    from harness.tasks.loading import load_task

    folders = tuple(folder for folder in folders if folder.name != PAGES) or folders  # runs/*/ names the pages too.
    records = publishing.check_results(folders, [load_task(task) for task in tasks], progress, allow_code)
    if check:
        say("\n".join(f"checked {target}" for target in records))
        return
    check_target(site)
    replaced = publishing.publish(records, site / "results", by_project)
    for target in records:
        say(f"published {site / 'results' / target}")
        if place := replaced.get(target):
            say(f"  in place of a result with another model, recipe, method, items or answers, which is now in {place}")
    say(f"Page: {render([site / 'results'], site)}")


@click.command()
@click.argument("result", type=_FOLDER)
@click.argument("target", metavar="DIR", type=_FOLDER)
@click.option("--seed", type=int, help="Which seed's checkpoint.  [default: the lowest]")
def export(result: Path, target: Path, seed: int | None) -> None:
    """Write the checkpoint that RESULT chose as a model or adapter folder, with a model card.

    RESULT is one task's folder, as runs/mbert-adapter/sick-nl is.
    """
    from harness.publishing import export as exporting

    exporting.export(result, target, seed)
    say(f"Exported to {target}; {target / 'README.md'} says how to load it.")
