"""A table that a page shows and that downloads as CSV, JSON and LaTeX. In each of them, users' text stays text."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from harness.kinds.base import kind_of
from harness.results.format import Metric, Result

_METRIC_NAMES = {
    "auc": "AUC",
    "accuracy_norm": "Length-normalised accuracy",
    "accuracy_pmi": "Accuracy by PMI",
    "accuracy_at_threshold": "Accuracy at dev's threshold",
    "group_accuracy": "Groups all right",
    "pearson_r": "Pearson r",
    "bleu2": "BLEU-2",
}
_DOWNLOAD_DECIMALS = 5
_LARGE = 1e6
"""An untrained model's perplexity has too many digits to print."""
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "−": "$-$",
}


def metric_name(metric: str) -> str:
    return _METRIC_NAMES.get(metric) or metric.replace("_", " ").capitalize()


def directed_name(metric: str, lower_is_better: bool) -> str:
    return f"{metric_name(metric)}, lower is better" if lower_is_better else metric_name(metric)


@dataclass(frozen=True, slots=True)
class Cell:
    """Words or a number. A cell with neither is blank, and its note says why."""

    text: str = ""
    value: float | int | None = None
    low: float | None = None
    high: float | None = None
    rank: int | None = None
    p: float | None = None
    note: str = ""
    href: str | None = None
    strong: bool = False
    signed: bool = False
    at_chance: bool = False
    heat: float | None = None
    """From 0, the worst in its column, to 1, the best."""

    @classmethod
    def of(cls, metric: Metric | None, note: str = "") -> "Cell":
        if metric is None or metric.value is None:
            return cls(note=note or ("undefined" if metric else ""))
        return cls(value=metric.value, low=metric.low, high=metric.high, p=metric.p, note=note)

    def _number(self, value: float | int) -> str:
        if isinstance(value, int):
            return f"{value:,}"
        digits = ".3g" if abs(value) >= _LARGE else ".3f"
        return format(value, f"+z{digits}" if self.signed else f"z{digits}").replace("-", "−")

    @property
    def shown(self) -> str:
        return self.text or ("" if self.value is None else self._number(self.value))

    @property
    def interval(self) -> str:
        return "" if self.low is None or self.high is None else f"{self._number(self.low)} to {self._number(self.high)}"

    @property
    def remarks(self) -> str:
        p = "" if self.p is None else "p < 0.001" if self.p < 0.001 else f"p = {self.p:.3f}"
        return ", ".join(filter(None, [f"rank {self.rank}" if self.rank else "", p, self.note]))

    def fields(self) -> dict[str, str | float | int | None]:
        """What a download holds of it, by the ending of each field's name."""
        numbers = {"": self.value, " low": self.low, " high": self.high, " rank": self.rank}
        return {
            **{
                name: None if value is None else round(value, _DOWNLOAD_DECIMALS) + 0 for name, value in numbers.items()
            },
            **({"": self.text} if self.text and self.value is None else {}),
            " p": None if self.p is None else float(f"{self.p:.3g}"),
            " note": ", ".join(filter(None, [self.note, "not above chance" if self.at_chance else ""])) or None,
        }


def metric_heading(metric: str, results: Sequence[Result]) -> Cell:
    is_lower_better = any(kind_of(result).is_lower_better(result, metric) for result in results)
    return Cell(metric_name(metric), note="lower is better" if is_lower_better else "")


Line = Sequence[Cell]


@dataclass(frozen=True)
class Table:
    title: str
    header: Line
    rows: Sequence[Line]
    anchors: Sequence[Line] = field(default_factory=list)
    """Unranked rows, such as baselines, that stay at the foot."""
    name: str | None = None
    """The stem of its downloads, if it has any."""

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds numbers."""
        lines = [*self.rows, *self.anchors]
        return [not any(line[n].text and line[n].value is None for line in lines) for n in range(len(self.header))]

    def downloads(self) -> dict[str, str]:
        columns, values = self._flat()
        sheet = io.StringIO()
        writer = csv.writer(sheet, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writerow(map(_inert, columns))
        writer.writerows(map(_inert, line) for line in values)
        lines = ",\n".join(json.dumps(dict(zip(columns, line, strict=True))) for line in values)
        return {
            f"{self.name}.csv": "\ufeff" + sheet.getvalue(),  # The mark tells Excel that it is UTF-8.
            f"{self.name}.json": f"[\n{lines}\n]\n",
            f"{self.name}.tex": "\n".join(self._latex()) + "\n",
        }

    def _flat(self) -> tuple[list[str], list[list[str | float | int | None]]]:
        lines = [[cell.fields() for cell in line] for line in [*self.rows, *self.anchors]]
        columns: dict[str, tuple[int, str]] = {}
        for number, heading in enumerate(self.header):
            for ending in Cell().fields():
                if not ending or any(line[number][ending] is not None for line in lines):
                    name = heading.text + (f" ({heading.note})" if heading.note else "") + ending
                    while name in columns:
                        name += "'"
                    columns[name] = number, ending
        return list(columns), [[line[number][ending] for number, ending in columns.values()] for line in lines]

    def _latex(self) -> Iterator[str]:
        def written(cell: Cell) -> str:
            text = _escaped(cell.shown) or "--"
            text = (rf"\textbf{{{text}}}" if cell.strong else text) + (r"$^\dagger$" if cell.at_chance else "")
            small = _escaped("; ".join(filter(None, [cell.interval, cell.remarks])))
            return rf"{text} {{\scriptsize ({small})}}" if small else text

        if any(cell.at_chance for line in self.rows for cell in line):
            yield "% A dagger marks a score that is not above chance."
        yield rf"\begin{{tabular}}{{{''.join('r' if numeric else 'l' for numeric in self.numeric)}}}"
        for part in filter(None, [[self.header], self.rows, self.anchors]):
            yield r"\hline"
            yield from (" & ".join(map(written, line)) + r" \\" for line in part)
        yield r"\hline"
        yield r"\end{tabular}"


def _one_line(text: str) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", text).split())


def _inert(value: str | float | int | None) -> str | float | int | None:
    """A spreadsheet reads a cell that starts with such a sign as a formula, also where it splits at semicolons."""
    return re.sub(r"(^|;[\s\"]*)(?=[=+\-@])", r"\1'", _one_line(value)) if isinstance(value, str) else value


def _escaped(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in _one_line(text))
