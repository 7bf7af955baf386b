"""`harness cothought`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from harness.cli import options as shared
from harness.terminal import progress, remark, say, show_table

if TYPE_CHECKING:
    from harness.cothought.builder import Tally


@click.command()
@click.argument("reference", metavar="RECIPE")
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="The corpus to write.  [default: NAME.jsonl]"
)
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Use N groups of lines from each part.")
@click.option("--dry-run", is_flag=True, help="Estimate the work, and do none.")
@shared.device
@shared.max_cost
@shared.allow_host
@shared.allow_code
def cothought(
    reference: str,
    out: Path | None,
    limit: int | None,
    dry_run: bool,
    device: str,
    max_cost: float | None,
    hosts: tuple[str, ...],
    allow_code: bool,
) -> None:
    """Have a model write a training corpus, as the YAML file or shipped name RECIPE says."""
    from harness.backends.spending import Spending
    from harness.cli.report import totals
    from harness.cothought.recipe import load_cothought
    from harness.cothought.run import CorpusRun
    from harness.jobs.options import Options
    from harness.types import Grants

    recipe, spending = load_cothought(reference), Spending(max_cost)
    out = out or Path(f"{recipe.name}.jsonl")
    grants = Grants(hosts, allow_code)
    options = Options(limit=limit, device=device, grants=grants, spending=spending, progress=progress, remark=remark)
    run = CorpusRun(recipe, options)
    if dry_run:
        forecast = run.forecast()
        _show_tallies(forecast.tallies, fates=[])
        for step, estimates in forecast.workloads.items():
            say(f"{step}: {totals(estimates)}")
        everything = [estimate for estimates in forecast.workloads.values() for estimate in estimates]
        say(f"To do, if every reply is as long as it may be: {totals(everything)}")
        return
    run.build(out, _show_outcome)
    if spending.spent:
        say(f"This run spent ${spending.spent:.4f}, at the recipe's prices.")
    say(f"Corpus, all of it model-generated: {out}")


def _show_outcome(tallies: Sequence["Tally"]) -> None:
    _show_tallies(tallies, list(dict.fromkeys(["kept", *(fate for tally in tallies for fate in +tally.fates)])))
    if cut_off := sum((tally.cut_off for tally in tallies), Counter[str]()):
        say("Cut off at the token limit: " + ", ".join(f"{count:,} {step}" for step, count in cut_off.items()))
    scores = sum((tally.scores for tally in tallies if tally.is_written), Counter[float]())
    say("Scores: " + (", ".join(f"{score:g} × {count:,}" for score, count in sorted(scores.items())) or "none"))


def _show_tallies(tallies: Sequence["Tally"], fates: list[str]) -> None:
    numeric = ["Lines", "Groups", "Used", *map(str.capitalize, fates)]
    rows = (
        [
            tally.part + ("" if tally.is_written else " (only counted)"),
            *(f"{n:,}" for n in [tally.lines, tally.groups, tally.fates.total(), *(tally.fates[f] for f in fates)]),
        ]
        for tally in tallies
    )
    show_table(["Part", *numeric], rows, numeric)
