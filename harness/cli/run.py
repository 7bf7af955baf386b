"""`harness run`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from harness.cli.output import complain, progress, remark, say, show_table

if TYPE_CHECKING:
    from harness.results.format import Result
    from harness.runs.plan import Plan
    from harness.runs.run import Report


def _device(ctx: click.Context, param: click.Parameter, value: str) -> str:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:(0|[1-9]\d?))?", value.lower()):
        raise click.BadParameter("use auto, cpu, mps, cuda or cuda:N")
    return value.lower()


def _dollars(ctx: click.Context, param: click.Parameter, value: float | None) -> float | None:
    if value is not None and not value >= 0:
        raise click.BadParameter("give an amount of 0 or more")
    return value


@click.command()
@click.option(
    "--submission", "references", metavar="FILE", multiple=True, required=True, help="A file, or a shipped name."
)
@click.option("--task", "task_references", metavar="NAME_OR_FILE", multiple=True, help="Run these, not its own tasks.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="runs",
    show_default=True,
    help="Where results and pages go.",
)
@click.option(
    "--limit", type=click.IntRange(min=1), metavar="N", help="Try N dev and N test items; the result is unranked."
)
@click.option("--device", default="auto", show_default=True, callback=_device, help="cpu, mps, cuda or cuda:N.")
@click.option("--dry-run", is_flag=True, help="Print the plan, and run nothing.")
@click.option(
    "--max-cost", type=float, metavar="DOLLARS", callback=_dollars, help="Stop before API requests cost more."
)
@click.option(
    "--allow-host", "hosts", metavar="HOST", multiple=True, help="Let text and OPENAI_API_KEY go to this host."
)
@click.pass_context
def run(
    ctx: click.Context,
    references: tuple[str, ...],
    task_references: tuple[str, ...],
    out: Path,
    limit: int | None,
    device: str,
    dry_run: bool,
    max_cost: float | None,
    hosts: tuple[str, ...],
) -> None:
    """Train and evaluate a submission, and render OUT/index.html."""
    from harness.files import published_results
    from harness.models.spending import Spending
    from harness.runs import run as runner
    from harness.runs.texts import load_texts
    from harness.site.render import check_target, render
    from harness.specs.loading import load_runs

    runs = load_runs(references, task_references)
    options = runner.Options(out, limit, device, hosts, Spending(max_cost), progress, _announce)
    if dry_run:
        for submission, tasks in runs:
            _show_plan(submission.name, runner.dry_run(submission, tasks, options))
        return
    check_target(out)
    failed = False
    for submission, tasks in runs:
        report = runner.run(submission, tasks, options)
        _show_report(submission.title or submission.name, [task.name for task in tasks], report)
        failed = failed or bool(report.errors)
    if options.spending.spent:
        say(f"This run spent ${options.spending.spent:.4f}, at the submission's prices.")
    say(f"Page: {render([out], out, published_results(), load_texts)}")
    ctx.exit(int(failed))


def _announce(plan: "Plan") -> None:
    remark(f"{len(plan.steps)} jobs, {sum(step.cached for step in plan.steps)} of them cached")


def _show_plan(name: str, plan: "Plan") -> None:
    say(f"Plan for {name}", "bold")
    show_table(
        ["Job", "Items", "Tokens", "Requests", "Cost"],
        (
            [
                step.title,
                "" if step.items is None else f"{step.items:,}",
                "cached" if step.cached else f"{step.estimate.tokens:,}" if step.estimate else "not known yet",
                f"{step.estimate.requests:,}" if step.estimate and step.estimate.requests else "",
                f"${step.estimate.cost:.4f}" if step.estimate and step.estimate.cost is not None else "",
            ]
            for step in plan.steps
        ),
        numeric=["Items", "Tokens", "Requests", "Cost"],
    )
    estimates = [step.estimate for step in plan.steps if step.estimate]
    totals = [f"about {sum(estimate.tokens for estimate in estimates):,} tokens"]
    if requests := sum(estimate.requests for estimate in estimates):
        priced = all(estimate.cost is not None for estimate in estimates if estimate.requests)
        cost = sum(estimate.cost or 0 for estimate in estimates)
        totals += [f"{requests:,} requests", f"about ${cost:.4f}" if priced else "cost unknown without `prices`"]
    say(f"To do: {sum(not step.cached for step in plan.steps)} of {len(plan.steps)} jobs, {', '.join(totals)}")
    say(f"Downloads: {', '.join(plan.downloads) or 'none'}")
    if plan.unplanned:
        say(f"Not counted until `harness fetch` has their data: {', '.join(plan.unplanned)}")


def _show_report(title: str, tasks: list[str], report: "Report") -> None:
    results = [report.results[task] for task in tasks]
    say(f"\n{title}", "bold")
    _show_results(results)
    for result in results:
        if notes := _notes(result):
            say(f"{result.task.name}: {'; '.join(notes)}")
    if any(result.one_sample for result in results):
        say("One seed: the intervals are about this checkpoint or sample. To judge a recipe, set `seeds: [0, 1, 2]`.")
    if best := list(report.overall_best.values()):
        scores = ", ".join(f"{result.task.name} {result.metrics[result.leading].value or 0:.3f}" for result in best)
        say(f"Overall best on dev (unranked), {best[0].selection}: {scores}")
    for message in dict.fromkeys(map(str, report.errors)):
        complain(message)


def _show_results(results: list["Result"]) -> None:
    def row(result: "Result") -> list[str]:
        if result.status != "complete":
            return [result.task.name, "", "", result.status]
        score = result.metrics[result.leading]
        shallow = result.baselines.get("shallow", {}).get(result.leading)
        return [
            result.task.name,
            f"{result.n:,}",
            result.leading,
            "undefined" if score.value is None else f"{score.value:.3f}",
            "" if score.value is None else f"{score.low:.3f} to {score.high:.3f}",
            f"{result.chance:.3f}",
            f"{shallow.value:.3f}" if shallow and shallow.value is not None else "",
        ]

    header = ["Task", "Items", "Metric", "Score", "95% interval", "Chance", "Shallow"]
    show_table(header, map(row, results), numeric=["Items", "Score", "Chance", "Shallow"])


def _notes(result: "Result") -> list[str]:
    if result.status != "complete":
        return []
    low = result.metrics[result.leading].low
    notes = ["not above chance"] if low is not None and low <= (result.chance or 0) else []
    notes += [f"chosen on dev: {result.selection}"] if len(result.candidates) > 1 else []
    notes += [f"{count:,} {name.replace('_', ' ')}" for name, count in result.counts if count]
    return notes + ([f"unranked, since it ran with --limit {result.limit}"] if result.limit else [])
