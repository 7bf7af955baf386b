"""A probed model's layers against its controls: in a sentence, in charts and in a table."""

import math
from dataclasses import replace

from harness.probe.metrics import EXPLANATION_METRICS
from harness.results.format import COPY, EMBEDDINGS, GOLD_LABEL, HUMAN, RANDOM, Result
from harness.site.cells import Cell, Line
from harness.site.charts import Chart, Level, Point, Readings, Series, named_axis
from harness.site.tables import metric_heading
from harness.site.words import in_sentence, metric_name

_NOTES = {
    EMBEDDINGS: "control: the words alone",
    GOLD_LABEL: "control: the label alone",
    RANDOM: "control: nothing",
    COPY: "baseline: the item's last text",
    HUMAN: "baseline: one explanation, against the others",
}
_CONTROLS = {GOLD_LABEL: "the label alone", EMBEDDINGS: "the words alone", RANDOM: "random vectors"}
_LEADING = ("judge_accuracy", "bits_saved")
_KEY = (
    "In each row, a probe is given one layer or a control; a stronger colour is better within its column. BLEU-2 "
    "rewards copying, and never ranks."
)
_ONE_SEED = "With one seed, the intervals leave out the luck of the probes' own training."


def heat_map(result: Result, title: str) -> Readings:
    chosen = f"layer {result.selected.get('layer')}"
    had_choice = len({candidate.settings.get("layer") for candidate in result.candidates}) > 1

    def cell(source: str, name: str) -> Cell:
        own = Cell.of(result.readings[source].get(name))
        probes = [m[name].value or 0 for s, m in result.readings.items() if name in m and s not in (COPY, HUMAN)]
        if own.value is None or source in (COPY, HUMAN) or min(probes) == max(probes):
            return own
        heat = (own.value - min(probes)) / (max(probes) - min(probes))
        return replace(
            own, heat=1 - heat if EXPLANATION_METRICS[name].lower_is_better else heat, strong=source == chosen
        )

    def line(source: str) -> Line:
        note = ", ".join(filter(None, ["chosen on dev" if had_choice and source == chosen else "", _NOTES.get(source)]))
        return [
            Cell(source.capitalize(), note=note, strong=source == chosen),
            *(cell(source, n) for n in result.metrics),
        ]

    layers = sorted(
        (source for source in result.readings if source.startswith("layer ")), key=lambda s: s != EMBEDDINGS
    )
    metrics = [name for name in _LEADING if name in result.metrics]
    judge = result.probe.judge if result.probe else None
    return Readings(
        f"Layers of {title}",
        [Cell("The probe is given"), *(metric_heading(name, [result]) for name in result.metrics)],
        list(map(line, layers)),
        [line(source) for source in result.readings if source not in layers],
        note=" ".join(
            filter(None, [_KEY, _ONE_SEED if len(result.seeds) == 1 else "", judge and f"The judge is {judge}."])
        ),
        finding=_finding(result, title, chosen, had_choice, metrics) if chosen in result.readings else "",
        # A line from the embeddings to the only probed layer would stand for layers that nobody probed.
        charts=[_chart(result, title, layers, chosen, name) for name in metrics if had_choice],
    )


def _score(result: Result, source: str, metric: str) -> Cell:
    return Cell.of(result.readings.get(source, {}).get(metric))


def _chart(result: Result, title: str, layers: list[str], chosen: str, metric: str) -> Chart:
    layers = sorted(layers, key=lambda layer: (len(layer), layer))
    points = [
        Point(place, score.value, score.low, score.high, chosen=layer == chosen)
        for place, layer in enumerate(layers)
        if (score := _score(result, layer, metric)).value is not None
    ]
    levels = [
        Level(name, score.value, score.low, score.high)
        for source, name in _CONTROLS.items()
        if (score := _score(result, source, metric)).value is not None
    ]
    return Chart.fitted(
        f"{metric_name(metric)} by layer, against the controls, with 95% intervals; the ring marks the chosen layer",
        metric.replace("_", "-"),
        named_axis("Layer", [layer.removeprefix("layer ") for layer in layers]),
        metric_name(metric),
        [Series(title, points, 0)],
        levels,
    )


def _finding(result: Result, title: str, chosen: str, had_choice: bool, metrics: list[str]) -> str:
    """The chosen layer against the strongest control on each metric. Intervals that are apart show a real lead."""
    clauses, leads = [], []
    for metric in metrics:
        own = _score(result, chosen, metric)
        controls = {name: _score(result, source, metric) for source, name in _CONTROLS.items()}
        name, best = max(controls.items(), key=lambda pair: -math.inf if pair[1].value is None else pair[1].value)
        clauses.append(f"{own.shown} in {in_sentence(metric)}, against {best.shown} from {name}")
        if own.low is not None and best.high is not None and own.low > best.high:
            leads.append(in_sentence(metric))
    given = f"{chosen}, which dev chose," if had_choice else chosen
    opening = f"{title}: from {given} a probe gets {'; and '.join(clauses)}."
    if leads:
        return f"{opening} So that layer gives more than every control in {' and '.join(leads)}."
    return f"{opening} So that layer is not shown to hold more than the words and the label."
