"""A model with a classification head. Its outputs are matched to the task's labels by name, never by position."""

from collections.abc import Sequence

import numpy as np

from harness.errors import InputError, suggest
from harness.methods.base import Prepared, choose
from harness.models.requests import Classify, Floats, Ruler
from harness.specs.methods import Classifier
from harness.types import Answer, Exam, Item, Kind, Label


def head_labels(kind: Kind, labels: Sequence[str]) -> dict[Label, str]:
    """For each label of a task, the output of a head that is trained on it."""
    return {False: "not_entailment", True: "entailment"} if kind == "verification" else {name: name for name in labels}


def request_for(kind: Kind, items: Sequence[Item]) -> Classify:
    if kind == "verification":
        return Classify([(item.texts["premise"], item.texts["hypothesis"]) for item in items])
    return Classify([(item.texts["text"], item.texts["text_pair"] or None) for item in items])


def prepare(method: Classifier, exam: Exam, ruler: Ruler, seed: int) -> Prepared[Floats]:
    names = _output_names(method, exam, ruler)
    too_long = [not ruler.fits(request_for(exam.kind, [item])) for item in exam.items]

    def read(logits: Floats) -> list[list[Answer]]:
        def total(mask: list[bool]) -> list[float]:
            totals: list[float] = np.logaddexp.reduce(logits[:, mask].astype(np.float64), axis=1).tolist()
            return totals

        options = exam.labels or ("true", "false")
        if exam.kind == "verification":
            columns = [total([name == "entailment" for name in names]), total([name != "entailment" for name in names])]
        else:
            columns = [total([name == label.casefold() for name in names]) for label in exam.labels]
        answers = []
        for item, truncated, *scores in zip(exam.items, too_long, *columns, strict=True):
            best, tied = choose(item, options, scores)
            if exam.kind == "verification":
                answers.append(Answer(best == 0, scores[0] - scores[1], truncated=truncated, tied=tied))
            else:
                answers.append(Answer(options[best], truncated=truncated, tied=tied))
        return [answers]

    return Prepared(request_for(exam.kind, exam.items), read, too_long)


def _output_names(method: Classifier, exam: Exam, ruler: Ruler) -> list[str]:
    for name in method.labels:
        if name not in ruler.labels:
            raise InputError(f'method.labels: the model has no label "{name}"; {suggest(name, ruler.labels)}')
    names = [method.labels.get(name, name).casefold() for name in ruler.labels]
    for needed in exam.labels if exam.kind == "classification" else ["entailment"]:
        if needed.casefold() not in names or len(set(names)) < 2:
            raise InputError(
                f'task {exam.task} needs the label "{needed}" and one other, but the model has '
                f"{', '.join(ruler.labels)}; say what they mean under `method`, as in "
                f"`labels: {{{ruler.labels[0]}: {needed}}}`"
            )
    return names
