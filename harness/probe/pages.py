"""A probed model's layers by metric, with the controls and baselines under them."""

from dataclasses import replace

from harness.probe.metrics import EXPLANATION_METRICS
from harness.results.format import COPY, EMBEDDINGS, GOLD_LABEL, HUMAN, RANDOM, Result
from harness.site.tables import Cell, Line, Table, metric_heading

_NOTES = {
    EMBEDDINGS: "control: the words alone",
    GOLD_LABEL: "control: the label alone",
    RANDOM: "control: nothing",
    COPY: "baseline: the item's last text",
    HUMAN: "baseline: one explanation, against the others",
}


def heat_map(result: Result, title: str) -> Table:
    chosen = f"layer {result.selected.get('layer')}"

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
        note = ", ".join(filter(None, ["chosen on dev" if source == chosen else None, _NOTES.get(source)]))
        return [
            Cell(source.capitalize(), note=note, strong=source == chosen),
            *(cell(source, n) for n in result.metrics),
        ]

    layers = sorted(
        (source for source in result.readings if source.startswith("layer ")), key=lambda s: s != EMBEDDINGS
    )
    return Table(
        f"Layers of {title}",
        [Cell("The probe is given"), *(metric_heading(name, [result]) for name in result.metrics)],
        list(map(line, layers)),
        [line(source) for source in result.readings if source not in layers],
    )
