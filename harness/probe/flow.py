"""The way of an explanation task: store states, train the judge and the probes, choose a layer, and test all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.backends.local.model import LocalModel
from harness.backends.local.profile import ModelProfile
from harness.jobs.base import Job, Output
from harness.jobs.driver import Flow
from harness.kinds.base import KINDS
from harness.methods.base import Exam
from harness.methods.classifier import Classifier
from harness.methods.jobs import Predict
from harness.probe.feeds import Feed, GoldLabels, Material, RandomVectors, States
from harness.probe.jobs import Explain, Extract, Fit, Overlaps
from harness.probe.kind import Explanation
from harness.probe.method import Probe
from harness.probe.settings import ProbeSettings
from harness.probe.states import StateFiles
from harness.results.format import COPY, EMBEDDINGS, GOLD_LABEL, HUMAN, RANDOM, Candidate, Prediction, ProbeInfo
from harness.runs.resolve import ResolvedSubmission
from harness.runs.task_flow import Attempt, Checkpoints, Evaluation, Origin, TaskFlow, best_settings, only
from harness.tasks.dataset import Dataset
from harness.training.job import Train
from harness.training.stages.base import TaskItems
from harness.types import Example, Item, Settings, SplitName

_STOPPING = "whole dev"
"""Probes stop early on all of dev, so that a run with a limit trains them as a full one does."""
_JUDGED = "classification"
"""The kind of the judge's own items, which are explanations with their labels."""


@dataclass(frozen=True)
class Setup:
    """A task's probe and judge, resolved for one submission."""

    method: Probe
    task: Explanation
    settings: ProbeSettings
    changed: list[str]
    tokenizer: LocalModel
    judge: LocalModel | None
    profile: ModelProfile
    candidates: dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class _Subject:
    """One probe: a layer of one checkpoint, or a control, with one seed."""

    origin: Origin
    seed: int
    name: str


class Probing(TaskFlow):
    def __init__(self, setup: Setup, resolved: ResolvedSubmission, dataset: Dataset) -> None:
        super().__init__(resolved, dataset)
        self.setup = setup
        self.layers = {f"layer {name}": layers for name, layers in setup.candidates.items()} | {EMBEDDINGS: (0,)}
        # Texts of like lengths stand together, so that little is padding.
        self.splits: dict[str, list[Example]] = {
            name: sorted(split, key=lambda e: (-sum(map(len, e.item.texts.values())), e.item.id))
            for name, split in [*dataset.splits.items(), (_STOPPING, dataset.whole_dev)]
        }
        self.models: Checkpoints = {}
        self.states: dict[tuple[Origin, int, str], tuple[StateFiles, Output]] = {}
        self.probes: dict[_Subject, Output] = {}
        self.judge: LocalModel | None = None

    def evaluate(self, chosen: Settings | None) -> Flow[Evaluation]:
        self.models = yield from self.checkpoints()
        self.judge = yield from self._train_judge()
        yield from self._store_states(["train", _STOPPING, "dev"])
        yield from self._fit(self._subjects([*self.layers, GOLD_LABEL, RANDOM]))

        written = yield from self._explain("dev", [*(f"layer {name}" for name in self.setup.candidates), RANDOM])
        dev = [
            Attempt(Candidate(settings=dict(origin) | {"layer": name}), self._rows("dev", origin, name, written))
            for origin in self.models
            for name in self.setup.candidates
        ]
        self.score_on_dev(dev)
        chosen = best_settings(dev)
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
        return self.evaluation(dev, test, self.models, self._info(origin))

    def _train_judge(self) -> Flow[LocalModel | None]:
        """It has one seed, and nothing of the submission goes into it, so all submissions share it."""
        if not (self.setup.judge and self.setup.task.judge):
            return None
        train, dev = (
            [
                Example(Item(f"{e.item.id} {number}", e.item.group, {"text": text, "text_pair": ""}), e.label)
                for e in self.splits[split]
                for number, text in enumerate(e.explanations)
            ]
            for split in ("train", _STOPPING)
        )
        items, stage = (
            TaskItems.of(KINDS.load(_JUDGED), self.dataset.labels, train, dev),
            self.setup.task.judge.training,
        )
        job = Train(f"train the judge of {self.task.name}", self.setup.judge, stage, items.key, items, 0)
        (output,) = yield from self.run("judge", [job])
        assert output.training
        return job.trained(output, output.training.kept[-1])

    def _subjects(self, names: Sequence[str]) -> list[_Subject]:
        return [_Subject(origin, seed, name) for origin in self.models for seed in self.seeds for name in names]

    def _title(self, action: str, split: str, subject: _Subject) -> str:
        return self.title(
            f"{action} {self.task.name}{split and ' '}{split}, {subject.name}", subject.origin, subject.seed
        )

    def _store_states(self, splits: Sequence[str]) -> Flow[None]:
        jobs = {
            (origin, seed, split): Extract(
                self.title(f"read {self.task.name} {split.split()[-1]}", origin, seed),
                model,
                self.setup.method,
                Exam(self.task.name, self.task.kind, [example.item for example in self.splits[split]]),
                self.setup.profile,
            )
            for origin, models in self.models.items()
            for seed, model in models.items()
            for split in splits
        }
        outputs = yield from self.run("states", list(jobs.values()))
        self.states |= {key: (jobs[key].state_files(out.folder), out) for key, out in zip(jobs, outputs, strict=True)}

    def _material(self, subject: _Subject, split: str) -> Material:
        examples, labels = self.splits[split], self.dataset.labels
        feed: Feed
        if subject.name == RANDOM:
            feed = RandomVectors([example.item.id for example in examples], self.setup.profile.width, subject.seed)
        elif subject.name == GOLD_LABEL:
            feed = GoldLabels([labels.index(str(example.label)) for example in examples], len(labels))
        else:
            feed = States(self.states[subject.origin, subject.seed, split][0], self.layers[subject.name])
        return Material(feed, [example.explanations for example in examples])

    def _fit(self, subjects: Sequence[_Subject]) -> Flow[None]:
        fixed = self.setup.settings, self.setup.tokenizer
        jobs = [
            Fit(self._title("probe", "", s), *fixed, s.seed, self._material(s, "train"), self._material(s, _STOPPING))
            for s in subjects
        ]
        self.probes = dict(zip(subjects, (yield from self.run("probe", jobs)), strict=True))

    def _explain(self, split: str, names: Sequence[str]) -> Flow[dict[_Subject, Output]]:
        """What each probe writes, as the judge reads it. On test, the baselines stand beside them."""
        examples, fixed = self.splits[split], (self.setup.settings, self.setup.tokenizer)
        ids = [example.item.id for example in examples]
        jobs: dict[_Subject, Job] = {
            s: Explain(
                self._title("explain", split, s), *fixed, s.seed, self.probes[s].folder, self._material(s, split), ids
            )
            for s in self._subjects(names)
        }
        if split == "test":
            baselines = self._baselines()
            jobs |= {subject: baselines[subject.name] for subject in self._subjects(list(baselines))}
        written = dict(zip(jobs, (yield from self.run(split, list(jobs.values()))), strict=True))
        if not self.judge:
            return written
        exams = []
        for subject, output in written.items():
            texts = zip(examples, output.texts, strict=True)
            items = [replace(example.item, texts={"text": text, "text_pair": ""}) for example, text in texts]
            exam = Exam(self.task.name, _JUDGED, items, self.dataset.labels)
            exams.append(
                Predict(self._title("judge", split, subject), self.judge, Classifier(name="classifier"), exam, 0)
            )
        for subject, verdict in zip(list(written), (yield from self.run("judge", exams)), strict=True):
            pairs = zip(written[subject].readings, verdict.answers[0], strict=True)
            readings = [replace(reading, judged=str(answer.prediction)) for reading, answer in pairs]
            written[subject] = written[subject].model_copy(update={"readings": readings})
        return written

    def _baselines(self) -> dict[str, Job]:
        """The item's last text as it is; and its first human explanation, against the others if every item has some."""
        examples = self.splits["test"]
        human = [example.explanations for example in examples]
        copies = [example.item.texts["text_pair"] or example.item.texts["text"] for example in examples]
        found: dict[str, Job] = {COPY: Overlaps(f"compare {self.task.name} test, {COPY}", copies, human)}
        if self.judge or all(len(texts) > 1 for texts in human):
            firsts, others = [texts[0] for texts in human], [texts[1:] for texts in human]
            found[HUMAN] = Overlaps(f"compare {self.task.name} test, {HUMAN}", firsts, others)
        return found

    def _rows(self, split: SplitName, origin: Origin, layer: str, written: dict[_Subject, Output]) -> list[Prediction]:
        """In the order of the task's items. On dev, a row holds only the readings that its metrics need."""
        source, rows = f"layer {layer}", []
        places = {example.item.id: place for place, example in enumerate(self.splits[split])}
        for seed in self.seeds:
            too_long = set(self.states[origin, seed, split][1].truncated)
            shown = {
                subject.name: each.readings
                for subject, each in written.items()
                if (subject.origin, subject.seed) == (origin, seed)
                and (split == "test" or subject.name in (source, RANDOM))
            }
            for example in self.dataset.splits[split]:
                item, place = example.item, places[example.item.id]
                own = shown[source][place]
                readings = {name: replace(each[place], cut=False) for name, each in shown.items()}
                row = Prediction(item.id, item.group, seed, example.label, own.judged, readings=readings, source=source)
                rows.append(replace(row, truncated=own.cut or place in too_long))
        return rows

    def _info(self, origin: Origin) -> ProbeInfo:
        judge, context = self.setup.task.judge, {"folder": self.task.file.parent}
        first = {s.name: output for s, output in self.probes.items() if (s.origin, s.seed) == (origin, self.seeds[0])}
        return ProbeInfo(
            settings=self.setup.settings.model_dump(mode="json", context=context),
            changed=self.setup.changed,
            dev_bits={name: output.losses for name, output in first.items()},
            judge=judge and judge.model.model_dump(context=context)["name"],
            judge_weights=self.judge and (self.judge.adapter or self.judge).identity,
        )
