"""A comparison in a few plain sentences, which the command, Python and the pages all show."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

from harness.results.rounding import fixed
from harness.scoring.comparison import TaskComparison

_UNITS = {"bits_per_byte": "bits a byte", "bits_saved": "bits saved a token"}
_CAPITALS = {"auc": "AUC", "f1": "F1", "bleu2": "BLEU-2", "pmi": "PMI"}
_ROUNDING = 1e-12
_MOST_DECIMALS = 7

Rows = Sequence[TaskComparison]


def figure(value: float, decimals: int = 3) -> str:
    """The number, with more decimals if it would otherwise look like 0."""
    if abs(value) < _ROUNDING:
        return fixed(0, decimals)
    for places in range(decimals, _MOST_DECIMALS + 1):
        if float(text := fixed(value, places)):
            return text
    return f"{value:.0e}"


def signed(value: float, decimals: int = 3) -> str:
    """A difference. Only one of exactly 0 has no sign."""
    return f"+{figure(value, decimals)}" if value >= _ROUNDING else figure(value, decimals)


def sentences(rows: Rows, subject: str) -> list[str]:
    """`subject` is what NEW is called."""
    lines: list[str] = []
    compared = [row for row in rows if row.corrected]
    for against, own in _by(compared, lambda row: row.against).items():
        lines += _findings(own, subject, against)
    lines += _in_corpus(rows, subject)
    if rejudged := [row for row in compared if row.other_judge]:
        lines.append(f"On {_tasks(rejudged)} each side trained its own judge, whose luck the interval leaves out.")
    lines += _not_compared([row for row in rows if not row.corrected], subject)
    lines += _advice([row for row in compared if row.advice])
    lines += _caveats(compared)
    return [" ".join(line.split()) for line in lines]


def _findings(rows: Rows, subject: str, against: str) -> Iterator[str]:
    real = [row for row in rows if row.is_significant]
    untested = [row for row in rows if row.cause]
    level = [row for row in rows if not (row.is_significant or row.cause)]
    claims = []
    for way, is_better in [("better", True), ("worse", False)]:
        if sizes := [_size(row) for row in real if (_improvement(row)[0] > 0) == is_better]:
            claims.append(f"is {way} {_listed(sizes)}")
    if bounds := [_bounds(row) for row in level if not row.at_chance]:
        claims.append(f"shows no detectable change {_listed(bounds, 'or')}")
    for number, claim in enumerate(claims):
        yield f"It {claim}." if number else f"Against {against}, {subject} {claim}."
    both = "Both models" if claims else f"Both {subject} and {against}"
    if blank := [row for row in level if row.at_chance]:
        those = "those tasks" if len(blank) > 1 else "that task"
        yield f"{both} are at chance on {_tasks(blank)}, so {those} can show nothing."
    if slight := [row for row in real if row.at_chance]:
        yield f"On {_tasks(slight)} the two differ, though neither can be told from chance."
    for reason, own in _by(untested, lambda row: row.reason).items():
        yield f"The difference{'' if claims else f' from {against}'} on {_tasks(own)} can't be tested: {reason}."
    yield from (_by_wording(row) for row in rows if row.weakness == "templates" and _effects(row))
    if tolerated := [row for row in real if row.verdict == "drop within the margin"]:
        yield f"The drop on {_tasks(tolerated)} is not shown to be beyond the margin."


def _improvement(row: TaskComparison) -> tuple[float, float, float]:
    """How much better NEW is, and the low and high ends of that."""
    assert row.corrected
    value, low, high = (number or 0.0 for number in (row.corrected.value, row.corrected.low, row.corrected.high))
    return (-value, -high, -low) if row.lower_is_better else (value, low, high)


def _effects(row: TaskComparison) -> list[float]:
    """How much better NEW is under each wording, if they are paired."""
    assert row.corrected
    return [(-1 if row.lower_is_better else 1) * (effect or 0) for effect in row.corrected.by_template or ()]


def _by_wording(row: TaskComparison) -> str:
    effects = _effects(row)
    ends = min(effects), max(effects)
    sizes = _amounts(row, *map(abs, ends))
    first, last = ("worse" if end < 0 else "better" for end in ends)
    return (
        f"On {row.task}, the {len(effects)} templates give from {sizes[0]} {_unit(row)} {first} to {sizes[1]} {last}."
    )


def _size(row: TaskComparison) -> str:
    value, *ends = map(abs, _improvement(row))
    size, low, high = _amounts(row, value, *sorted(ends), margin=abs(ends[0] - ends[1]) / 2)
    return f"on {row.task} by {size} {_unit(row)} ({low} to {high})"


def _bounds(row: TaskComparison) -> str:
    if not row.changed and abs(_improvement(row)[0]) < _ROUNDING:
        return f"on {row.task} (no answer changed)"
    _, low, high = _improvement(row)
    better, worse = _amounts(row, high, -low)
    return f"on {row.task} (at most {better} {_unit(row)} better, or {worse} worse)"


def _amounts(row: TaskComparison, *values: float, margin: float = math.inf) -> list[str]:
    """In the row's unit, with enough decimals for two digits of the largest, and for one of an interval's margin."""
    unit = 100 if row.is_share else 1
    largest = max(unit * min(max(values), 10 * margin), _ROUNDING)
    decimals = min(max(1 - math.floor(math.log10(largest)), 1), _MOST_DECIMALS)
    return [figure(unit * value, decimals) for value in values]


def _unit(row: TaskComparison) -> str:
    assert row.metric
    name = " ".join(_CAPITALS.get(word, word) for word in row.metric.split("_"))
    return f"points of {name}" if row.is_share else _UNITS.get(row.metric, f"in {name}")


def _in_corpus(rows: Rows, subject: str) -> Iterator[str]:
    holders: dict[str, list[str]] = {}
    for row in rows:
        for holder, count in [(subject, row.in_corpus), (str(row.against), row.in_base_corpus)]:
            if count:
                holders.setdefault(holder, []).append(f"{count:,} of the {row.n:,} test items of {row.task}")
    for holder, counts in holders.items():
        yield f"The training text of {holder} holds {_listed(counts)}, so its score there may come from memory."


def _not_compared(rows: Rows, subject: str) -> Iterator[str]:
    for against, own in _by(rows, lambda row: row.against).items():
        for reason, alike in _by(own, lambda row: row.reason or f"only {subject} has a result").items():
            yield f"There is no comparison with {against} on {_tasks(alike)}: {reason.rstrip('.')}."


def _advice(rows: Rows) -> Iterator[str]:
    for most, own in _by(rows, lambda row: row.advice.most if row.advice else None).items():
        yield f"More {most} would help most: for 80% power, {'; '.join(map(_needs, own))}."


def _needs(row: TaskComparison) -> str:
    assert row.advice
    needed = " with ".join(f"{count:,} {name}" for name, count in row.advice.needed.items())
    size = figure(100 * row.advice.size if row.is_share else row.advice.size, _MOST_DECIMALS).rstrip("0").rstrip(".")
    unit = _unit(row).replace("points", "point") if size == "1" else _unit(row)
    return f"a change of {size} {unit} on {row.task} takes about {needed}"


def _caveats(rows: Rows) -> Iterator[str]:
    if limited := [row for row in rows if row.limit]:
        yield f"Because of --limit, this rests on only a part of {_tasks(limited)}."
    if lone := [row for row in rows if row.one_sample]:
        where = "" if len(lone) == len(rows) else f" on {_tasks(lone)}"
        yield f"With one seed{where}, this is about one checkpoint or sample, and another seed may differ."
    if len(rows) > 1:
        yield f"The tests are paired; they and the 95% intervals are corrected for {len(rows)} tasks."
    elif rows:
        yield "The test is paired, and its interval is 95%."


def _by(rows: Rows, key: Callable[[TaskComparison], str | None]) -> dict[str, list[TaskComparison]]:
    groups: dict[str, list[TaskComparison]] = {}
    for row in rows:
        groups.setdefault(key(row) or "", []).append(row)
    return groups


def _tasks(rows: Rows) -> str:
    return _listed(row.task for row in rows)


def _listed(phrases: Iterable[str], conjunction: str = "and") -> str:
    *rest, last = phrases
    return f"{', '.join(rest)} {conjunction} {last}" if rest else last
