"""The kind `explanation`: items with a label and human explanations of it, which a probe learns to write."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

from pydantic import model_validator

from harness.hashing import file_sha256
from harness.kinds.base import Shown, Task
from harness.probe.answer_leaks import without_answer
from harness.probe.metrics import EXPLANATION_METRICS, random_bits, reading_of
from harness.probe.pages import heat_map
from harness.probe.settings import Judge, ProbeSettings
from harness.results.format import EMBEDDINGS, GOLD_LABEL, RANDOM, Metric, Prediction, Result
from harness.site.tables import Table
from harness.specs.base import KeyFault
from harness.specs.repository import Repository
from harness.training.stages.base import Stage
from harness.types import Answer, Example, Item


class Explanation(Task):
    TEXTS = ("text", "text_pair")
    REQUIRED = ("text", "label", "explanations")
    SEVERAL = ("explanations",)
    UNUSED_KEYS = ("extra_metrics",)
    METRICS = EXPLANATION_METRICS
    METHODS = ("probe",)
    HAS_CLASSES = True
    BY_SLICE = ("bits_saved",)
    HEADINGS = ("Judge", "Bits saved")

    kind: Literal["explanation"]
    probe: ProbeSettings = ProbeSettings()
    judge: Judge | None = None
    hide_answers: bool = False

    @model_validator(mode="after")
    def _probe_fits(self) -> Self:
        for split in ("train", "dev"):
            if split not in self.cuts:
                raise KeyFault(["data"], f"a probe needs a {split} split; add one, or cut it under `splits`")
        for (block, key), repository in self._fixed_models.items():
            if not (repository.folder or re.fullmatch(r"[0-9a-f]{40}", repository.revision or "")):
                fix = "write {name: ..., revision: COMMIT}"
                raise KeyFault([block, key], f"rows compare only if this can't change; {fix}")
        if self.board and self.primary_metric == "bits_saved":
            raise KeyFault(["board"], "bits have no perfect score to share a board's scale; remove the key")
        return self

    @property
    def _fixed_models(self) -> dict[tuple[str, str], Repository]:
        tokenizer = {("probe", "tokenizer"): self.probe.tokenizer}
        return tokenizer | {("judge", "model"): self.judge.model} if self.judge else tokenizer

    @property
    def ranking_metrics(self) -> Sequence[str]:
        return ["judge_accuracy", "bits_saved"] if self.judge else ["bits_saved"]

    @property
    def stages(self) -> Sequence[Stage]:
        return [self.judge.training] if self.judge else []

    def label_names(self, examples: Iterable[Example]) -> tuple[str, ...]:
        return self.labels or tuple(sorted({str(example.label) for example in examples}))

    def cleaned(self, example: Example) -> Example | None:
        if not (self.hide_answers and example.explanations and example.label):
            return example
        left = tuple(filter(None, (without_answer(text, str(example.label)) for text in example.explanations)))
        return replace(example, explanations=left) if left else None

    def fingerprint_parts(self, splits: Mapping[str, Sequence[Example]]) -> dict[str, object]:
        fixed: dict[str, Any] = {"probe": self.probe.hashed(), "judge": self.judge and self.judge.hashed()}
        for (block, key), repository in self._fixed_models.items():
            if repository.folder:  # What a folder holds counts, and not where it is.
                fixed[block][key] = {f.name: file_sha256(f) for f in repository.folder.glob("[!.]*") if f.is_file()}
        parts = {f"{name} explanations": [e.explanations for e in examples] for name, examples in splits.items()}
        return {**parts, "probe": fixed}

    @classmethod
    def readings(cls, rows: Sequence[Prediction]) -> dict[str, list[Prediction]]:
        """The predictions as they would be if each layer, control or baseline were the chosen one."""
        return {
            name: [replace(row, source=name, prediction=(row.readings or {})[name].judged) for row in rows]
            for name in rows[0].readings or ()
        }

    def chance(self, test: Sequence[Example], labels: Sequence[str]) -> float:
        return 0.0 if self.primary_metric == "bits_saved" else 1 / len(labels)

    def baselines(self, solved: Sequence[Example], test: Sequence[Example]) -> dict[str, list[Answer]]:
        """Its controls and baselines run with the probe."""
        return {}

    @classmethod
    def shown(cls, item: Item, row: Prediction) -> Shown:
        texts, is_judged = dict(item.texts), row.prediction is not None
        columns = {"Generated": texts.pop("generated") or "(empty)", "Human": texts.pop("human")}
        saved = ((random_bits(row) or 0) - (reading_of(row).bits or 0)) / reading_of(row).tokens
        judged = str(row.prediction) if is_judged else ""
        return Shown(texts, str(row.label), judged, row.prediction in (None, row.label), saved, columns)

    @classmethod
    def has_answers(cls, result: Result) -> bool:
        return bool(result.probe and result.probe.judge)

    @classmethod
    def controls(cls, result: Result, metric: str) -> dict[str, Metric | None]:
        found: dict[str, Metric | None] = {}
        if metric == "bits_saved":  # Random vectors are what it is counted from.
            found["Chance"] = Metric(value=0, low=0, high=0)
        if result.probe and not result.is_ablation:
            found["Probe given the gold label"] = result.readings[GOLD_LABEL].get(metric)
            found["Probe given the words alone"] = result.readings[EMBEDDINGS].get(metric)
            if metric != "bits_saved":
                found["Probe given random vectors"] = result.readings[RANDOM].get(metric)
        return found

    @classmethod
    def readings_table(cls, result: Result, title: str) -> Table | None:
        return heat_map(result, title) if result.probe else None
