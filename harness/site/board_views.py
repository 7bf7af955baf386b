"""The index: a board's table, and its chart of score against size."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from harness.kinds.base import kind_of
from harness.results.format import Metric
from harness.scoring.ranking import ScoreInterval, normalised_mean
from harness.scoring.scales import Scale
from harness.site.boards import Board, Column, Standing
from harness.site.charts import Chart, Point, Series, linear_axis, log_axis
from harness.site.entries import Entry, SubmissionRow, TaskResults
from harness.site.tables import Cell, Line, Table, directed_name, metric_name

_NUDGE_PIXELS = 15
_MAX_NUDGE_PIXELS = 50


def row_cell(row: SubmissionRow) -> Cell:
    return Cell(row.title, href=row.page, note="local run" if row.is_local else row.origin, strong=row.is_local)


def setting_cell(row: SubmissionRow, tasks: list[TaskResults]) -> Cell:
    """What the model saw before the test, how it answers, and with how many seeds."""
    regimes = {
        t.reference.task.title: row.entries[t.name].result.submission.regime for t in tasks if t.name in row.entries
    }
    trained = [title for title, regime in regimes.items() if regime == "trained on the task"]
    which = f" ({', '.join(trained)})" if len(tasks) > 1 else ""
    regime = f"trained on the task{which}" if trained else next(iter(regimes.values()))
    method = row.latest.submission.spec.get("method", {})
    seeds = (
        "one seed" if row.latest.one_sample else f"{len(row.latest.seeds)} seeds" if len(row.latest.seeds) > 1 else ""
    )
    results = [row.entries[task.name].result for task in tasks if task.name in row.entries]
    whole = [kind_of(result).IS_SCORED_WHOLE for result in results]
    methods = dict.fromkeys("likelihood" if is_whole else str(method.get("name", "")) for is_whole in whole)
    imagines = "imagination" in method and not all(whole)
    is_masked = any(result.masking for result in results)
    notes = [*methods, "masked" if is_masked else "", "imagination" if imagines else "", seeds]
    return Cell(regime, note=", ".join(filter(None, notes)))


def score_cell(entry: Entry | None, metric: str, column: Column) -> Cell:
    if entry is None:
        return Cell(note="not run")
    result, name = entry.result, entry.row.name
    if name in column.scores:
        value, low, high = column.scores[name]
        unanswered = f"{result.counts.unanswered:,} unanswered" if result.counts.unanswered else ""
        note = ", ".join(filter(None, [unanswered, _untested_note(column, name)]))
        cell = Cell(value=value, low=low, high=high, rank=column.ranks[name], note=note, href=entry.items_page)
        return replace(cell, at_chance=column.scale.is_at_chance(low, high))
    if not entry.unranked:
        return Cell(note=f"gives no {metric_name(metric)}")
    cell = Cell.of(result.metrics.get(metric) if result.status == "complete" else None, f"unranked: {entry.unranked}")
    return replace(cell, href=entry.items_page, at_chance=Scale.of(result, metric).is_at_chance(cell.low, cell.high))


def _untested_note(column: Column, name: str) -> str:
    """A rank counts only the rows that are shown to be better, so it says how many higher ones went untested."""
    higher = column.order[: column.order.index(name)]
    causes = [cause for other in higher if (cause := column.untestable.get((other, name)))]
    if not causes:
        return ""
    return f"can't be tested against {len(causes)} above ({', '.join(sorted(set(causes)))})"


def baseline_scores(task: TaskResults, metric: str) -> dict[str, ScoreInterval]:
    if task.reference.status != "complete":
        return {}
    found = {name: _score(score) for name, score in kind_of(task.reference).controls(task.reference, metric).items()}
    return {"Chance": (task.scale(metric).chance,) * 3} | {name: score for name, score in found.items() if score}


def _score(metric: Metric | None) -> ScoreInterval | None:
    if metric is None or metric.value is None or metric.low is None or metric.high is None:
        return None
    return metric.value, metric.low, metric.high


def baseline_cell(score: ScoreInterval | None) -> Cell:
    if score is None:
        return Cell(note="none")
    value, low, high = score
    return Cell(value=value, low=low, high=high) if low < high else Cell(value=value)


def metric_title(standing: Standing, task: TaskResults) -> str:
    return directed_name(standing.metrics[task.name], standing.tasks[task.name].scale.lower_is_better)


def board_table(board: Board, standing: Standing, name: str | None) -> Table:
    header = [Cell("Submission"), Cell("Rank"), *([Cell("Overall", note="chance is 0")] if standing.overall else [])]
    header += [
        Cell(task.reference.task.title, href=task.page, note=metric_title(standing, task)) for task in board.tasks
    ]
    header += [Cell(task.reference.task.title, note=metric_name(name)) for task, name in _companions(board, standing)]
    leading = standing.leading
    order = [*leading.order, *sorted(board.rows.keys() - leading.scores.keys())]
    lines = [_line(board, standing, board.rows[row]) for row in order]
    return Table(board.title, [*header, Cell("Setting")], lines, list(_baselines(board, standing)), name)


def _companions(board: Board, standing: Standing) -> Iterator[tuple[TaskResults, str]]:
    """The tasks whose metric never stands without another, each with that one."""
    for task in board.tasks:
        definition = kind_of(task.reference).METRICS.get(standing.metrics[task.name])
        if definition and definition.beside:
            yield task, definition.beside


def _line(board: Board, standing: Standing, row: SubmissionRow) -> Line:
    cells = [score_cell(row.entries.get(t.name), standing.metrics[t.name], standing.tasks[t.name]) for t in board.tasks]
    if not standing.overall:
        cells = [replace(cells[0], rank=None)]
    elif score := standing.overall.scores.get(row.name):
        value, low, high = score
        note = _untested_note(standing.overall, row.name)
        cells.insert(0, Cell(value=value, low=low, high=high, note=note, at_chance=low <= 0, strong=True))
    else:
        cells.insert(0, Cell(note="needs every task"))
    for task, metric in _companions(board, standing):
        entry = row.entries.get(task.name)
        cells.append(Cell.of(entry.result.metrics.get(metric) if entry else None))
    return [row_cell(row), Cell(value=standing.leading.ranks.get(row.name)), *cells, setting_cell(row, board.tasks)]


def _baselines(board: Board, standing: Standing) -> Iterator[Line]:
    by_task = [baseline_scores(task, standing.metrics[task.name]) for task in board.tasks]
    for name in dict.fromkeys(name for scores in by_task for name in scores):
        scores = [scores.get(name) for scores in by_task]
        if standing.overall:
            known = [score for score in scores if score]
            scales = [standing.tasks[task.name].scale for task in board.tasks]
            scores.insert(0, normalised_mean(known, scales, standing.correlation) if known == scores else None)
        scores += [baseline_scores(task, metric).get(name, (0.0,) * 3) for task, metric in _companions(board, standing)]
        yield [Cell(name), Cell(), *map(baseline_cell, scores), Cell("baseline")]


def size_chart(board: Board) -> Chart | None:
    standing = board.standings[0]
    scores = standing.leading.scores
    sizes = {name: size for name in standing.leading.order if (size := board.rows[name].parameters) and size > 0}
    if len(sizes) < 2:
        return None
    x = log_axis("Parameters", sizes.values())
    places = {name: round(x.at(math.log10(size)) / 4) for name, size in sizes.items()}
    crowds, seen = Counter(places.values()), Counter[int]()
    series = []
    for name, place in places.items():
        gap = min(_NUDGE_PIXELS, 2 * _MAX_NUDGE_PIXELS / crowds[place])
        nudge = round((seen[place] - (crowds[place] - 1) / 2) * gap)
        seen[place] += 1
        row = board.rows[name]
        series.append(Series(row.title, [Point(math.log10(sizes[name]), *scores[name])], row.page, nudge))
    chance = standing.leading.scale.drawn_chance
    title = "Overall score" if standing.overall else metric_title(standing, board.tasks[0])
    y = linear_axis(title, [chance, *(end for name in sizes for end in scores[name])])
    return Chart(f"{board.title}: score against model size, with 95% intervals", x, y, series, chance)
