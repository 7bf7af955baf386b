"""The tables and charts of a submission's page."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

import yaml

from harness.results.format import Candidate, Counts, Result, Training, describe
from harness.scoring.scales import Scale
from harness.site.charts import Chart, Point, Series, linear_axis, named_axis
from harness.site.entries import Entry, SubmissionRow, TaskResults, slug
from harness.site.tables import Cell, Line, Table, directed_name, metric_name


class SubmissionView:
    def __init__(self, row: SubmissionRow, tasks: dict[str, TaskResults]) -> None:
        self.row, self.tasks, self.info = row, tasks, row.latest.submission
        self.entries = list(row.entries.values())
        self.complete = [entry for entry in self.entries if entry.result.status == "complete"]
        self.stem = f"submission.{slug(row.name)}"

    def _task_cell(self, result: Result) -> Cell:
        task = self.tasks.get(result.task.name)
        return Cell(result.task.title, href=task.page if task else None)

    def scores(self) -> Table:
        seeds = self.row.latest.seeds if len(self.row.latest.seeds) > 1 else []
        counts = [
            name
            for name in Counts.model_fields
            if "elaboration" not in name or "imagination" in self.info.spec.get("method", {})
        ]
        header = ["Task", "Score", *(f"Seed {seed}" for seed in seeds), "Chosen on dev", "Items"]

        def line(entry: Entry) -> Line:
            result = entry.result
            if result.status != "complete":
                blanks = [Cell()] * (len(header) + len(counts) - 2)
                return [self._task_cell(result), Cell(note=f"{result.status}: {result.error}"), *blanks]
            by_seed = dict(zip(result.seeds, result.metrics[result.leading].by_seed or (), strict=False))
            return [
                self._task_cell(result),
                _score(result, entry.unranked),
                *(Cell(value=by_seed.get(seed)) for seed in seeds),
                Cell(_chosen_on_dev(result)),
                Cell(value=result.n, href=entry.items_page),
                *(Cell(value=getattr(result.counts, name)) for name in counts),
            ]

        names = [*header, *map(metric_name, counts)]
        return Table("Test scores", list(map(Cell, names)), list(map(line, self.entries)), name=f"{self.stem}.scores")

    def overall_best(self) -> Table:
        return Table(
            "Overall best",
            list(map(Cell, ["Task", "Overall best", "The task's own choice"])),
            [
                [self._task_cell(best), _score(best), _score(own.result)]
                for name, best in self.row.overall_best.items()
                if (own := self.row.entries.get(name)) and own.result.fingerprint == best.fingerprint
            ],
        )

    def command(self) -> str:
        latest = self.row.latest
        alike = [entry.result for entry in self.entries if entry.result.limit == latest.limit]
        tasks = [result.task.reference for result in alike]
        own = len(alike) == len(self.info.spec.get("tasks", [])) and all(self.info.lists(r.task) for r in alike)
        words = ["harness", "run", "--submission", self.info.reference]
        words += [] if own else [word for task in tasks for word in ("--task", task)]
        words += ["--allow-code"] * any(result.task.outside_metrics for result in alike)
        return shlex.join(words + (["--limit", str(latest.limit)] if latest.limit else []))

    def yaml(self) -> str:
        return yaml.safe_dump(self.info.spec, sort_keys=False, allow_unicode=True, width=100)

    def losses(self) -> Iterator[tuple[Chart, Table]]:
        """A chart and a table for each training, with all of its seeds. Tasks share all but their own heads."""
        seen: list[list[Training]] = []
        for result in (entry.result for entry in self.complete if entry.unranked != "earlier version"):
            for first in range(0, len(result.training), len(result.seeds)):
                if (runs := result.training[first : first + len(result.seeds)]) not in seen:
                    seen.append(runs)
                    yield _losses(runs, result.task.title)

    def selections(self) -> Iterator[tuple[Result, Chart | None, Table]]:
        for result in (entry.result for entry in self.complete if len(entry.result.candidates) > 1):
            metric = _leading_name(result)
            folds = max(len(candidate.folds) for candidate in result.candidates)
            header = [Cell("Candidate"), Cell("Dev", note=metric), *(Cell(f"Fold {n + 1}") for n in range(folds))]
            lines = [_candidate_line(result, candidate, folds) for candidate in result.candidates]
            yield result, _dev_chart(result, metric), Table(f"Candidates on {result.task.title}", header, lines)

    def effort(self) -> Table:
        phases = list(dict.fromkeys(phase for entry in self.complete for phase in entry.result.timings))
        return Table(
            "Time and cost",
            [
                Cell("Task"),
                *(Cell(p.capitalize(), note="seconds") for p in phases),
                *map(Cell, ["API cost", "Device", "Date"]),
            ],
            [
                [
                    self._task_cell(result),
                    *(Cell(value=round(result.timings.get(phase, 0))) for phase in phases),
                    Cell(note="none or unpriced") if result.cost is None else Cell(f"${result.cost:.4f}", result.cost),
                    Cell(result.device),
                    Cell(result.date.date().isoformat()),
                ]
                for result in (entry.result for entry in self.complete)
            ],
        )


def _chosen_on_dev(result: Result) -> str:
    if len(result.candidates) > 1:
        return result.selection
    kept = (log.best for log in result.training if log.best and log.learns_task)
    return ", ".join(kept) or "nothing to choose"


def _leading_name(result: Result) -> str:
    return directed_name(result.leading, Scale.of(result, result.leading).lower_is_better)


def _score(result: Result, unranked: str | None = None) -> Cell:
    note = _leading_name(result) + (f", unranked: {unranked}" if unranked else "")
    cell = Cell.of(result.metrics[result.leading], note)
    return replace(cell, at_chance=Scale.of(result, result.leading).is_at_chance(cell.low, cell.high))


def _losses(runs: list[Training], task: str) -> tuple[Chart, Table]:
    first, is_classifier = runs[0], runs[0].learns_task
    series = [each for run in runs for each in _loss_series(run, f", seed {run.seed}" if len(runs) > 1 else "")]
    points = [point for each in series for point in each.points]
    x, y = linear_axis("Tokens trained on", (p.x for p in points)), linear_axis("Loss", (p.y for p in points))
    name = ", ".join(
        filter(None, [f"{first.stage} on {task}" if is_classifier else first.stage, describe(first.settings)])
    )
    facts = [f"{first.train_tokens:,} training and {first.held_out_tokens:,} held-out tokens"]
    facts += [f"{first.truncated:,} items truncated"] if first.truncated else []
    facts += [f"{first.trained_parameters:,} weights trained"] if first.trained_parameters else []
    title = f"{name}: {', '.join(facts)}"
    header = ["Checkpoint", "Seed", "Tokens", "Training loss", "Held-out loss"]
    if is_classifier:
        header.append("Weighted dev F1")
    lines = [
        [
            Cell(c.name, note="kept" if c.name == run.best else "", strong=c.name == run.best),
            *(Cell(value=v) for v in [run.seed, c.tokens, c.train_loss, c.held_out_loss, c.held_out_f1]),
        ][: len(header)]
        for run in runs
        for c in run.checkpoints
    ]
    return Chart(title, x, y, series), Table(title, list(map(Cell, header)), lines)


def _loss_series(run: Training, suffix: str) -> list[Series]:
    held_out = [Point(0, run.initial_held_out_loss), *(Point(c.tokens, c.held_out_loss) for c in run.checkpoints)]
    training = [Point(c.tokens, c.train_loss) for c in run.checkpoints]
    return [Series(f"held-out{suffix}", held_out), Series(f"training, since the checkpoint before{suffix}", training)]


def _is_chosen(result: Result, candidate: Candidate) -> bool:
    return candidate.settings == result.selected and not candidate.screening


def _candidate_line(result: Result, candidate: Candidate, folds: int) -> Line:
    chosen = _is_chosen(result, candidate)
    note = "chosen" if chosen else "without imagination, to choose the checkpoint" if candidate.screening else ""
    scores = [candidate.dev, *candidate.folds, *[None] * folds][: folds + 1]
    return [
        Cell(describe(candidate.settings), note=note, strong=chosen),
        *(Cell(value=s, strong=chosen) for s in scores),
    ]


def _dev_chart(result: Result, metric: str) -> Chart | None:
    """The dev score along the candidates' first varying setting, with a line for each value of the others."""
    candidates = [c for c in result.candidates if not c.screening and c.dev is not None]
    varying = [key for key in result.selected if len({c.settings.get(key) for c in candidates}) > 1]
    if not varying or varying[0] == "description":
        return None
    along, *others = varying
    names = list(dict.fromkeys(str(c.settings.get(along)) for c in candidates))
    lines: dict[str, list[Point]] = {}
    for c in candidates:
        point = Point(names.index(str(c.settings.get(along))), c.dev or 0, chosen=_is_chosen(result, c))
        lines.setdefault(describe({key: c.settings.get(key, "") for key in others}) or metric, []).append(point)
    chance = Scale.of(result, result.leading).drawn_chance
    y = linear_axis(f"Dev {metric}", [chance, *(c.dev or 0 for c in candidates)])
    title = f"Dev score by {along}; the ring marks the chosen candidate"
    return Chart(title, named_axis(along.capitalize(), names), y, [Series(*line) for line in lines.items()], chance)
