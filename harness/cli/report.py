"""A run's plan, and what came of it, in the terminal."""

from collections.abc import Collection, Iterable, Sequence

from rich.filesize import decimal

from harness.backends.requests import Workload
from harness.kinds.base import kind_of
from harness.results.format import Metric, Result, Training, describe
from harness.results.rounding import fixed
from harness.runs.plan import Plan
from harness.runs.run import Report
from harness.scoring.scales import Scale, masking_of
from harness.terminal import complain, say, show_table


def totals(estimates: Sequence[Workload]) -> str:
    parts = [f"about {sum(estimate.tokens for estimate in estimates):,} tokens"]
    if requests := sum(estimate.requests for estimate in estimates):
        priced = all(estimate.cost is not None for estimate in estimates if estimate.requests)
        cost = sum(estimate.cost or 0 for estimate in estimates)
        parts += [f"{requests:,} requests", f"about ${cost:.4f}" if priced else "cost unknown without `prices`"]
    return ", ".join(parts)


def _tokens(estimate: Workload | None) -> str:
    return "not known yet" if estimate is None else f"{estimate.tokens:,}" if estimate.tokens else ""


def show_plan(name: str, plan: Plan) -> None:
    say(f"Plan for {name}", "bold")
    show_table(
        ["Job", "Items", "Tokens", "Requests", "Cost"],
        (
            [
                step.title,
                "" if step.job.item_count is None else f"{step.job.item_count:,}",
                "cached" if step.cached else _tokens(step.workload),
                f"{step.workload.requests:,}" if step.workload and step.workload.requests else "",
                f"${step.workload.cost:.4f}" if step.workload and step.workload.cost is not None else "",
            ]
            for step in plan.steps
        ),
        numeric=["Items", "Tokens", "Requests", "Cost"],
    )
    work = totals([step.workload for step in plan.steps if step.workload])
    say(f"To do: {sum(not step.cached for step in plan.steps)} of {len(plan.steps)} jobs, {work}")
    if plan.disk:
        say(f"Disk: about {decimal(plan.disk)} in the cache")
    say(f"Downloads: {', '.join(plan.downloads) or 'none'}")
    if plan.unplanned:
        say(f"Not counted until `harness fetch` has their data: {', '.join(plan.unplanned)}")


def show_reports(reports: Sequence[Report], refused: Collection[str]) -> None:
    for report in reports:
        if report.refusal:
            complain(str(report.refusal))
        else:
            _show_report(report)
    if len(reports) + len(refused) > 1:
        say()
        rows = [[report.submission.name, _outcome(report)] for report in reports]
        show_table(["Submission", "Outcome"], [*rows, *([reference, "refused; see above"] for reference in refused)])
    for report in reports:
        if report.verdict:
            say()
            if len(reports) > 1:  # Not every verdict names its submission.
                say(report.submission.name, "bold")
            say(report.verdict)


def _outcome(report: Report) -> str:
    if report.refusal:
        return "refused; see above"
    unfinished = [f"{name} {result.status}" for name, result in report.results.items() if result.status != "complete"]
    return ", ".join(unfinished) or ("failed on the overall best" if report.errors else "complete")


def _show_report(report: Report) -> None:
    results = [report.results[task.name] for task in report.tasks]
    say(f"\n{report.submission.title or report.submission.name}", "bold")
    _show_results(results)
    for result in results:
        if result.probe:
            _show_readings(result)
        notes = _notes(result)
        if (answer := report.sole_answers.get(result.task.name)) is not None:
            notes.append(f"every item got the answer {answer}")
        if notes:
            say(f"{result.task.name}: {'; '.join(notes)}")
    trainings = {result.task.name: _stage_lines(result) for result in results if result.training}
    for line in dict.fromkeys(line for lines in trainings.values() for line in lines):
        tasks = [task for task, own in trainings.items() if line in own]
        say(line + (f" ({', '.join(tasks)})" if len(tasks) < len(trainings) else ""))
    if any(result.one_sample and not (result.control and result.control.key) for result in results):
        say("One seed: the intervals are about this checkpoint or sample. For more, set `seeds: [0, 1, 2]`.")
    for folder, tasks in report.checkpoints.items():
        say(f"Chosen checkpoint: {folder}" + (f" ({', '.join(tasks)})" if len(tasks) < len(results) else ""))
    if report.checkpoints:
        say("Checkpoints lie in the cache; `harness export RESULT DIR` keeps one.")
    if best := list(report.overall_best.values()):
        scores = ", ".join(f"{result.task.name} {fixed(result.metrics[result.leading].value or 0)}" for result in best)
        say(f"Overall best on dev (unranked), {best[0].selection}: {scores}")
    for message in dict.fromkeys(map(str, report.errors)):
        complain(message)


def _show_results(results: list[Result]) -> None:
    def row(result: Result) -> list[str]:
        if result.status != "complete":
            return [result.task.name, "", "", result.status]
        score = result.metrics[result.leading]
        shallow = result.baselines.get("shallow", {}).get(result.leading)
        return [
            result.task.name,
            f"{result.n:,}",
            result.leading,
            "undefined" if score.value is None else fixed(score.value),
            "" if score.value is None else _interval(score),
            fixed(Scale.of(result, result.leading).chance),
            fixed(shallow.value) if shallow and shallow.value is not None else "",
        ]

    header = ["Task", "Items", "Metric", "Score", "95% interval", "Chance", "Shallow"]
    show_table(header, map(row, results), numeric=["Items", "Score", "Chance", "Shallow"])


def _stage_lines(result: Result) -> list[str]:
    """How each stage of the first seed went."""
    runs = result.chosen_training
    return [_stage_line(run) for run in runs if run.seed == runs[0].seed]


def _stage_line(run: Training) -> str:
    name, last = ", ".join(filter(None, [run.stage, describe(run.settings)])), run.checkpoints[-1]
    losses = f"from {fixed(run.initial_held_out_loss)} to {fixed(last.held_out_loss)}"
    line, best = f"{name}: held-out loss went {losses} in {last.step:,} steps", run.offered[-1]
    if best.held_out_f1 is not None:
        return f"{line}; step {best.step:,} has the best F1 on dev, {fixed(best.held_out_f1)}"
    return line if best is last else f"{line}; step {best.step:,} has the lowest, {fixed(best.held_out_loss)}"


def _show_readings(result: Result) -> None:
    def cell(metric: Metric | None) -> str:
        return "" if metric is None or metric.value is None else fixed(metric.value)

    say()
    names = list(result.metrics)
    rows = ([source, *(cell(metrics.get(name)) for name in names)] for source, metrics in result.readings.items())
    show_table([result.task.name, *names], rows, numeric=names)


def _notes(result: Result) -> list[str]:
    if result.status != "complete":
        return []
    score, scale = result.metrics[result.leading], Scale.of(result, result.leading)
    notes = ["lower is better"] if scale.lower_is_better else []
    if scale.is_at_chance(score.low, score.high):
        notes.append("not better than chance" if scale.lower_is_better else "not above chance")
    if masking_of(result, result.leading):
        notes.append("from pseudo-log-likelihoods, so it does not compare with a decoder's")
    notes += [f"chosen on dev: {result.selection}"] if len(result.candidates) > 1 else []
    for name in dict.fromkeys([*kind_of(result).ALSO_PRINTED, *result.task.outside_metrics]):
        if name != result.leading and name in result.metrics and (score := result.metrics[name]).value is not None:
            notes.append(f"{name} {fixed(score.value)} ({_interval(score)})")
    if result.templates > 1:
        notes.append(f"by template: {_figures(result.metrics[result.leading].by_template or ())}")
    if result.curve:
        notes.append(f"through training: {_figures(point.metrics[result.leading].value for point in result.curve)}")
    if result.in_corpus:
        notes.append(f"{result.in_corpus:,} test items are in the training text")
    if run := next((run for run in result.training if run.truncated), None):
        notes.append(f"{run.truncated:,} training items truncated")
    notes += [f"{count:,} {name.replace('_', ' ')}" for name, count in result.counts if count]
    if result.counts.unanswered > result.n * len(result.seeds) * result.templates / 2:
        notes.append("read the replies on the items page, and allow more tokens if they are cut off")
    if result.data and (seen := result.data.overlap.get("items")):
        notes.append(f"{seen:,} test items are also in dev or train")
    if result.probe and result.probe.changed:
        notes.append(f"unranked, since it changes the probe's {', '.join(result.probe.changed)}")
    return notes + ([f"unranked, since it ran with --limit {result.limit}"] if result.limit else [])


def _figures(values: Iterable[float | None]) -> str:
    return ", ".join("undefined" if value is None else fixed(value) for value in values)


def _interval(score: Metric) -> str:
    return f"{fixed(score.low or 0)} to {fixed(score.high or 0)}"
