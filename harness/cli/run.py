"""`harness run`."""

from pathlib import Path

import click

from harness.cli import options as shared
from harness.cli.output import progress, say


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
@shared.device
@click.option("--dry-run", is_flag=True, help="Print the plan, and run nothing.")
@shared.max_cost
@shared.allow_host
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
    from harness.cli.report import announce, show_plan, show_report
    from harness.files import published_results
    from harness.models.spending import Spending
    from harness.runs import run as runner
    from harness.runs.texts import load_texts
    from harness.site.render import check_target, render
    from harness.specs.loading import load_runs

    runs = load_runs(references, task_references)
    options = runner.Options(out, limit, device, hosts, Spending(max_cost), progress, announce)
    if dry_run:
        for submission, tasks in runs:
            show_plan(submission.name, runner.dry_run(submission, tasks, options))
        return
    check_target(out, with_texts=True)
    failed = False
    for (submission, tasks), report in zip(runs, runner.run_all(runs, options), strict=True):
        show_report(submission.title or submission.name, [task.name for task in tasks], report)
        failed = failed or bool(report.errors)
    if options.spending.spent:
        say(f"This run spent ${options.spending.spent:.4f}, at the submission's prices.")
    say(f"Page: {render([out], out, published_results(), load_texts)}")
    ctx.exit(int(failed))
