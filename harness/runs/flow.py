"""The way of one task: train, predict dev, select, predict test."""

from collections.abc import Sequence
from dataclasses import replace

from harness.data.dataset import Dataset
from harness.methods.imagination import elaborated, scenes
from harness.models.endpoint import Endpoint
from harness.results.format import Candidate
from harness.runs.entrant import Entrant
from harness.runs.jobs import AnyModel, Elaborate, Predict
from harness.runs.probe_flow import Probing
from harness.runs.steps import Attempt, Checkpoints, Evaluation, Flow, Origin, Steps, best, only
from harness.scoring import selection
from harness.scoring.baselines import predictions
from harness.specs.shipped import find
from harness.specs.submission import Submission
from harness.types import Answer, Exam, Item, Settings, SplitName


def evaluate(entrant: Entrant, dataset: Dataset, chosen: Settings | None = None) -> Flow[Evaluation]:
    """Evaluate the candidate that is best on dev, or the `chosen` one."""
    if dataset.task.kind == "explanation":
        return (yield from Probing(entrant, dataset).evaluate())
    steps = _Answering(entrant, dataset)
    checkpoints = yield from steps.checkpoints()
    cuts, imagines = entrant.submission.cuts, entrant.submission.method.imagination is not None
    dev: list[Attempt] = []
    if imagines and len(checkpoints) > 1:
        plain = yield from steps.attempts("dev", checkpoints, None)
        checkpoints = only(checkpoints, best(plain))
        dev += [replace(a, candidate=a.candidate.model_copy(update={"screening": True})) for a in plain]
    has_no_use_for_dev = entrant.submission.method.name == "answer" and () in checkpoints  # nothing to choose
    if "dev" in dataset.splits and not has_no_use_for_dev:
        tried = yield from steps.attempts("dev", checkpoints, cuts if imagines else None)
        dev += tried
        chosen = chosen or best(tried)
        checkpoints, cuts = only(checkpoints, chosen), tuple(cut for cut in cuts if cut == chosen.get("sentences"))
    tests = yield from steps.attempts("test", checkpoints, cuts if imagines else None)
    test = next(attempt for attempt in tests if chosen in (None, attempt.candidate.settings))
    return steps.evaluation(dev, test, checkpoints)


def wants_overall_best(submission: Submission, datasets: Sequence[Dataset]) -> bool:
    """It is chosen over all items of the submission's own tasks, so other runs leave it as it is."""
    own = {find("tasks", reference).resolve() for reference in submission.tasks}
    whole = [dataset.task.file.resolve() for dataset in datasets if not dataset.limit]
    return submission.overall_best and len(whole) == len(datasets) and set(whole) == own


def overall_best(evaluations: Sequence[Evaluation]) -> Settings | None:
    """The one candidate with the best mean dev score over the tasks, if there is anything to choose."""
    tables = [[attempt.candidate for attempt in evaluation.dev] for evaluation in evaluations]
    if len(tables) < 2 or any(len(table) < 2 for table in tables):
        return None
    totals = [sum(candidate.dev or 0 for candidate in column) for column in zip(*tables, strict=True)]
    return tables[0][selection.best(totals)].settings


def _with_reply(item: Item, answer: Answer) -> Item:
    return item if answer.reply is None else replace(item, texts={**item.texts, "reply": answer.reply})


class _Answering(Steps):
    def attempts(
        self, split: SplitName, checkpoints: Checkpoints, cuts: Sequence[int | None] | None
    ) -> Flow[list[Attempt]]:
        """Every candidate's predictions. With `cuts`, the items are elaborated first, and judged once for each cut."""
        method, examples = self.submission.method, self.dataset.splits[split]
        runs = [(origin, seed, model) for origin, models in checkpoints.items() for seed, model in models.items()]
        versions = [[example.item for example in examples]] * len(runs)
        if cuts:
            versions = yield from self.elaborate(split, runs, cuts)
        solved = self.dataset.solved if method.shot_count else ()
        jobs = [
            Predict(
                self.title(f"predict {self.task.name} {split}", origin, seed),
                model,
                method,
                Exam(self.task.name, self.task.kind, items, self.dataset.labels, solved),
                seed if solved or self.samples or (isinstance(model, Endpoint) and method.name == "answer") else 0,
            )
            for (origin, seed, model), items in zip(runs, versions, strict=True)
        ]
        outputs = yield from self.run(split, jobs)
        grader = self.dataset.grader
        attempts: dict[tuple[object, ...], Attempt] = {}
        for (origin, seed, _), items, output in zip(runs, versions, outputs, strict=True):
            for number, cut in enumerate(cuts or [None]):
                part = slice(number * len(examples), (number + 1) * len(examples))
                for variant, answers in zip(method.variants(self.task.kind), output.answers, strict=True):
                    candidate = Candidate(settings=dict(origin) | ({"sentences": cut} if cut else {}) | variant)
                    attempt = attempts.setdefault(tuple(candidate.settings.values()), Attempt(candidate))
                    graded = grader.grade(items[part], answers[part]) if grader else answers[part]
                    attempt.rows.extend(predictions(examples, graded, seed))
                    attempt.items.extend(map(grader.shown if grader else _with_reply, items[part], answers[part]))
        if split == "dev":
            self.score_on_dev(list(attempts.values()))
        return list(attempts.values())

    def elaborate(
        self, split: SplitName, runs: Sequence[tuple[Origin, int, AnyModel]], cuts: Sequence[int | None]
    ) -> Flow[list[list[Item]]]:
        """For each run, the split's items with the first cut of their elaborations, then with the second, and so on."""
        method = self.submission.method
        assert method.imagination
        items = [example.item for example in self.dataset.splits[split]]
        subjects = tuple(sorted({scene for item in items for scene in scenes(item.texts, method.name)}))
        jobs = [
            Elaborate(
                self.title(f"elaborate {self.task.name} {split}", () if self.entrant.elaborator else origin, seed),
                self.entrant.elaborator or model,
                method.imagination,
                self.task.name,
                subjects,
                cuts[-1],
                seed,
            )
            for origin, seed, model in runs
        ]
        outputs = yield from self.run("elaborate", jobs)
        samples = [dict(zip(subjects, output.texts, strict=True)) for output in outputs]
        return [[elaborated(item, method.name, sample, cut) for cut in cuts for item in items] for sample in samples]
