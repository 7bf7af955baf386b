"""A board's tables, and its chart of score against size."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from harness.kinds.base import kind_of
from harness.results.format import Metric, Result
from harness.scoring.ranking import ScoreInterval, normalised_mean
from harness.scoring.scales import Scale
from harness.site.boards import Board, Column, Standing
from harness.site.cells import Cell
from harness.site.charts import Chart, Point, Series, chance_level, log_axis
from harness.site.entries import Entry, SubmissionRow, TaskResults
from harness.site.tables import Table
from harness.site.words import counted, directed_name, method_of, metric_name

SHALLOW = "Shallow"
_UNCERTAIN = "A row with an uncertain score is hard to beat in a test, so it can outrank one that scores higher."
_RANKS = "A rank is one plus the number of rows that are significantly better, so rows can share one."
PAIRED = "A difference is on the same items, and its 95% interval is corrected for all comparisons on the board."
_UNTESTABLE = " Where a pair can't be tested, the brackets say what more is needed."
_MOST_LABELS = 20


def row_cell(row: SubmissionRow) -> Cell:
    results = [entry.result for entry in row.entries.values()]
    origin = "local run" if row.is_local else row.origin
    notes = ["imported" if any(result.imported for result in results) else "", origin]
    warning = "trained on test items" if any(result.in_corpus for result in results) else ""
    note = ", ".join(filter(None, notes))
    return Cell(row.title, href=row.page, name=row.name, note=note, warning=warning, strong=row.is_local)


def in_corpus_warning(result: Result) -> str:
    return f"{counted(result.in_corpus, 'test item')} in its training text" if result.in_corpus else ""


def setting_cell(row: SubmissionRow, tasks: list[TaskResults]) -> Cell:
    """What the model saw before the test, how it answers, and with how many seeds."""
    regimes = {t.title: row.entries[t.name].result.submission.regime for t in tasks if t.name in row.entries}
    trained = [title for title, regime in regimes.items() if regime == "trained on the task"]
    which = f" ({', '.join(trained)})" if len(tasks) > 1 else ""
    regime = f"trained on the task{which}" if trained else next(iter(regimes.values()))
    results = [row.entries[task.name].result for task in tasks if task.name in row.entries]
    methods = [method_of(result) for result in results]
    seeds, templates = len(row.latest.seeds), max(result.templates for result in results)
    notes = [
        *dict.fromkeys(name for name, _ in methods),
        "masked" if any(result.masking for result in results) else "",
        "imagining" if any(imagines for _, imagines in methods) else "",
        "one seed" if row.latest.one_sample else f"{seeds} seeds" if seeds > 1 else "",
        f"{templates} templates" if templates > 1 else "",
    ]
    return Cell(regime, note=", ".join(filter(None, notes)))


def score_cell(entry: Entry | None, metric: str, column: Column, shallow: ScoreInterval | None) -> Cell:
    if entry is None:
        return Cell(note="not run")
    result, name = entry.result, entry.row.name
    if name in column.scores:
        unanswered = f"{result.counts.unanswered:,} unanswered" if result.counts.unanswered else ""
        cell = replace(_ranked_cell(column, name, shallow), rank=column.ranks[name], note=unanswered)
    elif entry.unranked:
        score = result.metrics.get(metric) if result.status == "complete" else None
        cell = Cell.of(score, f"unranked: {entry.unranked}")
        cell = replace(cell, at_chance=Scale.of(result, metric).is_at_chance(cell.low, cell.high))
    else:
        return Cell(note=f"gives no {metric_name(metric)}")
    return replace(cell, href=entry.items_page, warning=in_corpus_warning(result))


def is_below(score: float | None, baseline: float | None, scale: Scale) -> bool:
    return score is not None and baseline is not None and (score - baseline) / scale.span < -1e-12


def _ranked_cell(column: Column, name: str, shallow: ScoreInterval | None) -> Cell:
    value, low, high = column.scores[name]
    return Cell(
        value=value,
        low=low,
        high=high,
        at_chance=column.scale.is_at_chance(low, high),
        below_shallow=is_below(value, shallow[0] if shallow else None, column.scale),
        untested=_untested_note(column, name),
    )


def _untested_note(column: Column, name: str) -> str:
    """A rank counts only the rows that are shown to be better, so it says how many higher ones went untested."""
    higher = column.order[: column.order.index(name)]
    causes = [cause for other in higher if (cause := column.untestable.get((other, name)))]
    if not causes:
        return ""
    return f"can't be tested against {len(causes)} above ({', '.join(sorted(set(causes)))})"


def baseline_scores(task: TaskResults, metric: str) -> dict[str, ScoreInterval]:
    result = task.source_of_baselines
    if result.status != "complete":
        return {}
    found = {name: _score(score) for name, score in kind_of(result).controls(result, metric).items()}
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


def board_baselines(board: Board, standing: Standing) -> dict[str, list[ScoreInterval | None]]:
    """For each baseline, its overall score if the board has one, and that on each task."""
    by_task = [baseline_scores(task, standing.metrics[task.name]) for task in board.tasks]
    found = {name: [scores.get(name) for scores in by_task] for own in by_task for name in own}
    scales = [standing.tasks[task.name].scale for task in board.tasks]
    for scores in found.values() if standing.overall else ():
        known = [score for score in scores if score]
        scores.insert(0, normalised_mean(known, scales, standing.correlation) if known == scores else None)
    return found


def board_table(board: Board, standing: Standing, name: str) -> Table:
    leading, baselines = standing.leading, board_baselines(board, standing)
    header = [Cell("Submission"), Cell("Rank", lowest_first=True)]
    header += [Cell("Overall", note="chance is 0")] if standing.overall else []
    header += [
        Cell(t.title, note=metric_title(standing, t), lowest_first=standing.tasks[t.name].scale.lower_is_better)
        for t in board.tasks
    ]
    header += [Cell(task.title, note=metric_name(name)) for task, name in _companions(board, standing)]
    order = [*leading.order, *sorted(board.rows.keys() - leading.scores.keys())]
    lines = [_line(board, standing, board.rows[row], baselines.get(SHALLOW)) for row in order]
    anchors = [_baseline_line(board, standing, *baseline) for baseline in baselines.items()]
    if len(leading.order) < 2:
        return Table(board.title, [*header, Cell("Setting")], lines, anchors, name)
    # The difference that decides the ranks stands beside the score that it is of.
    header.insert(3, Cell("Against the top row", lowest_first=leading.scale.lower_is_better))
    for row, line in zip(order, lines, strict=True):
        line.insert(3, leading.difference(row, order[0]) if row in leading.scores else Cell())
    for line in anchors:
        line.insert(3, Cell())
    note = f"{ranks_note([leading])} {PAIRED}"
    return Table(board.title, [*header, Cell("Setting")], lines, anchors, name, note)


def ranks_note(columns: Iterable[Column]) -> str:
    ranks = ([column.ranks[name] for name in column.order] for column in columns)
    return _RANKS if all(own == sorted(own) for own in ranks) else f"{_RANKS} {_UNCERTAIN}"


def pairs_table(board: Board, column: Column, others: list[str], measure: str, name: str) -> Table:
    """Every ranked row against each of the `others`."""
    some = f" The columns are {len(others)} of the {len(column.order)} rows." if others != column.order else ""
    return Table(
        f"{measure} of the row minus that of the column",
        [Cell("Submission"), *(Cell(board.rows[other].title) for other in others)],
        [[row_cell(board.rows[row]), *(column.difference(row, other) for other in others)] for row in column.order],
        name=name,
        note=PAIRED + some + (_UNTESTABLE if column.untestable else ""),
    )


def _companions(board: Board, standing: Standing) -> Iterator[tuple[TaskResults, str]]:
    """The tasks whose metric never stands without another, each with that one."""
    for task in board.tasks:
        definition = kind_of(task.reference).METRICS.get(standing.metrics[task.name])
        if definition and definition.beside:
            yield task, definition.beside


def _line(
    board: Board, standing: Standing, row: SubmissionRow, shallow: list[ScoreInterval | None] | None
) -> list[Cell]:
    shallow = shallow or [None] * len(board.tasks)
    cells = [
        score_cell(row.entries.get(task.name), standing.metrics[task.name], standing.tasks[task.name], baseline)
        for task, baseline in zip(board.tasks, shallow[-len(board.tasks) :], strict=True)
    ]
    if not standing.overall:
        cells = [replace(cells[0], rank=None)]
    elif row.name in standing.overall.scores:
        cells.insert(0, replace(_ranked_cell(standing.overall, row.name, shallow[0]), strong=True))
    else:
        cells.insert(0, Cell(note="needs every task"))
    for task, metric in _companions(board, standing):
        entry = row.entries.get(task.name)
        cells.append(Cell.of(entry.result.metrics.get(metric) if entry else None))
    return [row_cell(row), Cell(value=standing.leading.ranks.get(row.name)), *cells, setting_cell(row, board.tasks)]


def _baseline_line(board: Board, standing: Standing, name: str, scores: list[ScoreInterval | None]) -> list[Cell]:
    beside = [baseline_scores(task, metric).get(name, (0.0,) * 3) for task, metric in _companions(board, standing)]
    return [Cell(name), Cell(), *map(baseline_cell, [*scores, *beside]), Cell("baseline")]


def size_chart(board: Board) -> Chart | None:
    standing = board.standings[0]
    column = standing.leading
    sizes = {name: size for name in column.order if (size := board.rows[name].parameters) and size > 0}
    if len(sizes) < 2:
        return None
    labelled = sorted(sizes, key=lambda name: not board.rows[name].is_local)[:_MOST_LABELS]
    series = [
        Series(
            row.title, [Point(sizes[row.name], *column.scores[row.name])], number, row.page, row.name not in labelled
        )
        for number, row in enumerate(board.rows[name] for name in sizes)
    ]
    return Chart.fitted(
        f"{board.title}: score against model size, with 95% intervals",
        f"index.{board.name}.size",
        log_axis("Parameters", sizes.values()),
        "Overall score" if standing.overall else metric_title(standing, board.tasks[0]),
        series,
        chance_level(column.scale.drawn_chance),
    )
