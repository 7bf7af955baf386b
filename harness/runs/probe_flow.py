"""The way of an explanation task: store states, train the judge and the probes, choose a layer, and test all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

from harness.data.dataset import Dataset
from harness.errors import InputError
from harness.methods.classifier import request_for
from harness.models.requests import Classify
from harness.models.source import LocalModel, resolve
from harness.models.tokenizer import load_tokenizer
from harness.probing.feeds import Feed, GoldLabels, Material, RandomVectors, States
from harness.results.format import (
    COPY,
    EMBEDDINGS,
    GOLD_LABEL,
    HUMAN,
    RANDOM,
    Candidate,
    Prediction,
    ProbeInfo,
    Reading,
)
from harness.runs.cache import job_folder
from harness.runs.entrant import Entrant
from harness.runs.jobs import Predict, Study, Train
from harness.runs.probe_jobs import Explain, Extract, Fit
from harness.runs.steps import Attempt, Checkpoints, Evaluation, Flow, Origin, Steps, best, only
from harness.scoring.explanations import ngram_counts
from harness.specs.base import KeyFault
from harness.specs.methods import Classifier, Probe
from harness.specs.models import Repository
from harness.types import Exam, Example, Item

_STOPPING = "whole dev"
"""Probes stop early on all of dev, so that a run with a limit trains them as a full one does."""


@dataclass(frozen=True)
class _Subject:
    """One probe: a layer of one checkpoint, or a control, with one seed."""

    origin: Origin
    seed: int
    name: str


@dataclass(frozen=True)
class _Written:
    texts: Sequence[str]
    readings: Sequence[Reading]


class Probing(Steps):
    def __init__(self, entrant: Entrant, dataset: Dataset) -> None:
        super().__init__(entrant, dataset)
        method, model = self.submission.method, entrant.model
        assert isinstance(method, Probe) and isinstance(model, LocalModel)
        self.changes = method.changes(self.task.probe)
        self.settings = self.task.probe.model_copy(update=self.changes)
        self.tokenizer = self._resolve(self.settings.tokenizer, "probe")
        self.reader = load_tokenizer(model)
        try:
            self.candidates = method.candidates(self.reader.shape.layers)
        except KeyFault as fault:
            raise self.submission.fault(["method", *fault.path], str(fault)) from None
        self.layers = {f"layer {name}": layers for name, layers in self.candidates.items()} | {EMBEDDINGS: (0,)}
        self.splits: dict[str, list[Example]] = {
            name: sorted(split, key=lambda e: (-sum(map(len, e.item.texts.values())), e.item.id))  # little padding
            for name, split in [*dataset.splits.items(), (_STOPPING, dataset.whole_dev)]
        }
        self.models: Checkpoints = {}
        self.fits: dict[_Subject, Fit] = {}
        self.judge: LocalModel | None = None
        self._extract = cache(self._extraction)

    def evaluate(self) -> Flow[Evaluation]:
        self.models = yield from self.checkpoints()
        self.judge = yield from self._train_judge()
        yield from self._store_states(["train", _STOPPING, "dev"])
        for subject in self._subjects([*self.layers, GOLD_LABEL, RANDOM]):
            train, dev = (self._material(subject, split) for split in ("train", _STOPPING))
            title = self.title(f"probe {self.task.name}, {subject.name}", subject.origin, subject.seed)
            self.fits[subject] = Fit(title, self.settings, self.tokenizer, train, dev, subject.seed)
        yield from self.run("probe", list(self.fits.values()))

        written = yield from self._explain("dev", [*(f"layer {name}" for name in self.candidates), RANDOM])
        dev_attempts = [
            Attempt(Candidate(settings=dict(origin) | {"layer": name}), self._rows("dev", origin, name, written))
            for origin in self.models
            for name in self.candidates
        ]
        self.score_on_dev(dev_attempts)
        chosen = best(dev_attempts)
        self.models = only(self.models, chosen)
        (origin,) = self.models

        yield from self._store_states(["test"])
        written = yield from self._explain("test", [*self.layers, GOLD_LABEL, RANDOM])
        own = written[_Subject(origin, self.seeds[0], f"layer {chosen['layer']}")].texts
        items = [
            replace(e.item, texts={**e.item.texts, "generated": text, "human": "\n".join(e.explanations)})
            for e, text in zip(self.splits["test"], own, strict=True)
        ]
        test = Attempt(Candidate(settings=chosen), self._rows("test", origin, str(chosen["layer"]), written), items)
        return self.evaluation(dev_attempts, test, self.models, self._info(origin))

    def _resolve(self, repository: Repository, key: str) -> LocalModel:
        try:
            return resolve(repository)
        except InputError as error:
            if "tokenizer" in self.changes and key == "probe":
                raise self.submission.fault(["method", "settings", "tokenizer"], str(error)) from None
            raise self.task.fault([key], str(error)) from None

    def _train_judge(self) -> Flow[LocalModel | None]:
        """It has one seed, and nothing of the submission goes into it, so all submissions share it."""
        if not (judge := self.task.judge):
            return None
        train, dev = (
            [
                Example(Item(f"{e.item.id} {number}", e.item.group, {"text": text, "text_pair": ""}), e.label)
                for e in self.splits[split]
                for number, text in enumerate(e.explanations)
            ]
            for split in ("train", _STOPPING)
        )
        study = Study("classification", self.dataset.labels, train, dev)
        job = Train(
            f"train the judge of {self.task.name}", self._resolve(judge.model, "judge"), judge.training, study, 0
        )
        (output,) = yield from self.run("judge", [job])
        assert output.training
        kept = output.training.kept[-1]
        return job.trained(job_folder(job.key) / kept.name, str(kept.weights))

    def _subjects(self, names: Sequence[str]) -> list[_Subject]:
        return [_Subject(origin, seed, name) for origin in self.models for seed in self.seeds for name in names]

    def _texts(self, split: str) -> Classify:
        return request_for(self.task.kind, [example.item for example in self.splits[split]])

    def _extraction(self, origin: Origin, seed: int, split: str) -> Extract:
        model = self.models[origin][seed]
        assert isinstance(model, LocalModel)
        return Extract(
            self.title(f"read {self.task.name} {split.split()[-1]}", origin, seed), model, self._texts(split)
        )

    def _store_states(self, splits: Sequence[str]) -> Flow[None]:
        yield from self.run(
            "states", [self._extract(o, s, split) for o in self.models for s in self.seeds for split in splits]
        )

    def _material(self, subject: _Subject, split: str) -> Material:
        examples, labels = self.splits[split], {name: number for number, name in enumerate(self.dataset.labels)}
        feed: Feed
        if subject.name == RANDOM:
            feed = RandomVectors([example.item.id for example in examples], self.reader.shape.width, subject.seed)
        elif subject.name == GOLD_LABEL:
            feed = GoldLabels([labels[str(example.label)] for example in examples], len(labels))
        else:
            feed = States(self._extract(subject.origin, subject.seed, split).files, self.layers[subject.name])
        return Material(feed, [example.explanations for example in examples])

    def _explain(self, split: str, names: Sequence[str]) -> Flow[dict[_Subject, _Written]]:
        """What each probe writes, as the judge reads it. On test, the baselines stand beside them."""
        examples = self.splits[split]
        jobs = {
            subject: Explain(
                self.title(f"explain {self.task.name} {split}, {subject.name}", subject.origin, subject.seed),
                self.settings,
                self.tokenizer,
                self.fits[subject].key,
                self._material(subject, split),
                [example.item.id for example in examples],
                subject.seed,
            )
            for subject in self._subjects(names)
        }
        outputs = yield from self.run(split, list(jobs.values()))
        written = {s: _Written(output.texts, output.readings) for s, output in zip(jobs, outputs, strict=True)}
        if split == "test":
            written |= {subject: self._baselines[subject.name] for subject in self._subjects(list(self._baselines))}
        if not self.judge:
            return written
        exams = [
            Predict(
                self.title(f"judge {self.task.name} {split}, {subject.name}", subject.origin, subject.seed),
                self.judge,
                Classifier(name="classifier"),
                self._exam(examples, each.texts),
                0,
            )
            for subject, each in written.items()
        ]
        verdicts = yield from self.run("judge", exams)
        return {
            subject: replace(
                each,
                readings=[replace(r, judged=str(a.prediction)) for r, a in zip(each.readings, answers, strict=True)],
            )
            for (subject, each), (answers,) in zip(written.items(), (v.answers for v in verdicts), strict=True)
        }

    def _exam(self, examples: Sequence[Example], texts: Sequence[str]) -> Exam:
        items = [replace(e.item, texts={"text": t, "text_pair": ""}) for e, t in zip(examples, texts, strict=True)]
        return Exam(self.task.name, "classification", items, self.dataset.labels)

    @cached_property
    def _baselines(self) -> dict[str, _Written]:
        """The item's last text as it is; and its first human explanation, against the others if every item has some."""
        examples = self.splits["test"]
        copies = [example.item.texts["text_pair"] or example.item.texts["text"] for example in examples]
        copied = [Reading(ngrams=ngram_counts(text, e.explanations)) for text, e in zip(copies, examples, strict=True)]
        several = all(len(example.explanations) > 1 for example in examples)
        human = [
            Reading(ngrams=ngram_counts(e.explanations[0], e.explanations[1:]) if several else None) for e in examples
        ]
        found = {COPY: _Written(copies, copied), HUMAN: _Written([e.explanations[0] for e in examples], human)}
        return found if several or self.judge else {COPY: found[COPY]}

    def _rows(self, split: str, origin: Origin, layer: str, written: dict[_Subject, _Written]) -> list[Prediction]:
        """In the order of the task's items. On dev, a row holds only the readings that its metrics need."""
        source, rows = f"layer {layer}", []
        places = {example.item.id: place for place, example in enumerate(self.splits[split])}
        too_long = [
            len(each["input_ids"]) > self.reader.window for each in self.reader.probed(self._texts(split), None)
        ]
        for seed in self.seeds:
            shown = {
                subject.name: each.readings
                for subject, each in written.items()
                if (subject.origin, subject.seed) == (origin, seed)
                and (split == "test" or subject.name in (source, RANDOM))
            }
            for example in self.dataset.splits["test" if split == "test" else "dev"]:
                item, place = example.item, places[example.item.id]
                own = shown[source][place]
                rows.append(
                    Prediction(
                        item.id,
                        item.group,
                        seed,
                        example.label,
                        own.judged,
                        truncated=own.cut or too_long[place],
                        readings={name: replace(readings[place], cut=False) for name, readings in shown.items()},
                        source=source,
                    )
                )
        return rows

    def _info(self, origin: Origin) -> ProbeInfo:
        judge = self.judge
        return ProbeInfo(
            settings=self.settings.model_dump(mode="json", context={"folder": self.task.file.parent}),
            changed=sorted(self.changes),
            dev_bits={
                subject.name: self.outputs[fit.key][1].losses
                for subject, fit in self.fits.items()
                if (subject.origin, subject.seed) == (origin, self.seeds[0])
            },
            judge=self.task.judge
            and self.task.judge.model_dump(context={"folder": self.task.file.parent})["model"]["name"],
            judge_weights=judge and (judge.adapter or judge).identity,
        )
