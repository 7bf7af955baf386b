"""The tables and the plot of a task's page."""

from collections.abc import Iterator
from dataclasses import replace

from harness.kinds.base import kind_of, label_text
from harness.results.format import COPY, HUMAN
from harness.site.board_views import baseline_cell, baseline_scores, row_cell, score_cell, setting_cell
from harness.site.boards import Board, Column
from harness.site.charts import Bar, IntervalPlot, linear_axis
from harness.site.entries import Entry, TaskResults, slug
from harness.site.tables import Cell, Table, directed_name, metric_heading, metric_name
from harness.types import Label

MAX_SLICE_VALUES = 30
MAX_CONFUSION_LABELS = 20


class TaskView:
    def __init__(self, task: TaskResults, board: Board) -> None:
        self.task, self.info, self.rows = task, task.reference.task, board.rows
        self.stem = f"task.{slug(task.name)}"
        self.columns: dict[str, Column] = {}
        for standing in board.standings:
            self.columns.setdefault(standing.metrics[task.name], standing.tasks[task.name])
        ranked = [name for column in self.columns.values() for name in column.order]
        order = {name: place for place, name in enumerate(dict.fromkeys([*ranked, *sorted(board.rows)]))}
        self.entries = sorted(task.entries, key=lambda entry: order[entry.row.name])
        self.complete = [entry for entry in self.entries if entry.result.status == "complete"]

    def scores(self) -> Table:
        baselines = [baseline_scores(self.task, metric) for metric in self.columns]
        return Table(
            f"Scores on {self.info.title}",
            [
                Cell("Submission"),
                *(metric_heading(metric, [self.task.reference]) for metric in self.columns),
                Cell("Setting"),
            ],
            [
                [
                    row_cell(entry.row),
                    *(score_cell(entry, metric, column) for metric, column in self.columns.items()),
                    setting_cell(entry.row, [self.task]),
                ]
                for entry in self.entries
            ],
            [
                [Cell(name), *(baseline_cell(scores.get(name)) for scores in baselines), Cell("baseline")]
                for name in baselines[0]
            ],
            f"{self.stem}.scores",
        )

    def plots(self) -> Iterator[IntervalPlot]:
        for metric, column in self.columns.items():
            if bars := [Bar(self.rows[name].title, *column.scores[name]) for name in column.order]:
                if shallow := baseline_scores(self.task, metric).get("Shallow"):
                    bars.append(Bar("Shallow baseline", *shallow, is_baseline=True))
                chance, title = column.scale.drawn_chance, directed_name(metric, column.scale.lower_is_better)
                ends = [chance, *(end for bar in bars for end in (bar.low, bar.high))]
                yield IntervalPlot(linear_axis(title, ends), bars, chance)

    def pairwise(self) -> Iterator[Table]:
        for metric, column in self.columns.items():
            if len(column.order) > 1:
                yield Table(
                    f"{metric_name(metric)} of the row minus that of the column",
                    [Cell("Submission"), *(Cell(self.rows[name].title) for name in column.order)],
                    [
                        [row_cell(self.rows[first]), *(_difference(column, first, second) for second in column.order)]
                        for first in column.order
                    ],
                    name=f"{self.stem}.pairs.{slug(metric.replace('_', '-'))}",
                )

    def metrics(self) -> Table:
        names = list(dict.fromkeys(name for entry in self.complete for name in entry.result.metrics))
        reference = self.task.reference
        baselines = reference.baselines | {n: m for n, m in reference.readings.items() if n in (COPY, HUMAN)}
        return Table(
            "All metrics",
            [Cell("Submission"), *(metric_heading(name, [entry.result for entry in self.complete]) for name in names)],
            [[_named(entry), *(Cell.of(entry.result.metrics.get(name)) for name in names)] for entry in self.complete],
            [
                [Cell(baseline.capitalize(), note="baseline"), *(Cell.of(metrics.get(name)) for name in names)]
                for baseline, metrics in baselines.items()
            ],
            f"{self.stem}.metrics",
        )

    def slices(self) -> Iterator[Table]:
        """For the results on the reference's items. Of a slice with very many values, the largest are shown."""
        reference = self.task.reference
        entries = [entry for entry in self.complete if entry.result.fingerprint == reference.fingerprint]
        for name, parts in reference.slices.items():
            values = sorted(sorted(parts, key=lambda value: -parts[value].n)[:MAX_SLICE_VALUES])
            lines = []
            for entry in entries:
                own, metric = entry.result.slices.get(name, {}), entry.result.leading
                cells = [Cell.of(own[value].metrics.get(metric)) if value in own else Cell() for value in values]
                lines.append([_named(entry), metric_heading(metric, [entry.result]), *cells])
            yield Table(
                f"By {name}"
                + (f": the {len(values)} largest of {len(parts):,} values" if len(values) < len(parts) else ""),
                [
                    Cell("Submission"),
                    Cell("Metric"),
                    *(Cell(v or "(blank)", note=f"{parts[v].n:,} items") for v in values),
                ],
                lines,
                name=f"{self.stem}.slice.{slug(name)}",
            )

    def confusions(self) -> Iterator[Table]:
        for entry in self.complete:
            counts = entry.confusion
            labels = sorted({value for pair in counts for value in pair if value is not None}, key=str)
            if len(labels) <= MAX_CONFUSION_LABELS and kind_of(entry.result).has_answers(entry.result):
                answers: list[Label | None] = [*labels, *([None] if entry.result.counts.unanswered else [])]
                yield Table(
                    entry.row.title,
                    [Cell("Label"), *(Cell(label_text(answer), note="predicted") for answer in answers)],
                    [[Cell(label_text(label)), *(Cell(value=counts[label, a]) for a in answers)] for label in labels],
                )

    def heat_maps(self) -> Iterator[tuple[Entry, Table]]:
        for entry in self.complete:
            if table := kind_of(entry.result).readings_table(entry.result, entry.row.title):
                yield entry, replace(table, name=f"{self.stem}.layers.{slug(entry.row.name)}")

    def reported(self) -> Table:
        return Table(
            "Figures reported in papers",
            [Cell("Model"), Cell("Metric"), Cell("Reported"), Cell("Source")],
            [
                [
                    Cell(score.model),
                    Cell(metric_name(score.metric)),
                    Cell(f"{score.value:.2f}" if round(score.value, 2) == score.value else "", score.value),
                    Cell(score.source),
                ]
                for score in self.info.reported
            ],
        )


def _named(entry: Entry) -> Cell:
    cell = row_cell(entry.row)
    if entry.unranked:
        return replace(cell, note=f"unranked: {entry.unranked}")
    return replace(cell, note="pseudo-log-likelihood") if entry.result.masking else cell


def _difference(column: Column, first: str, second: str) -> Cell:
    if first == second:
        return Cell()
    ranking = column.ranking
    better = ranking.differences[first, second]
    found = better.reversed() if column.scale.lower_is_better else better
    if cause := column.untestable.get((first, second)) or column.untestable.get((second, first)):
        return Cell(value=found.value, note=f"can't be tested ({cause})", signed=True)
    note = "better" if ranking.beats(first, second) else "worse" if ranking.beats(second, first) else ""
    low, high = found.interval
    return Cell(
        value=found.value, low=low, high=high, p=ranking.p[first, second], note=note, strong=bool(note), signed=True
    )
