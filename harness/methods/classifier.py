"""A ready classifier, such as an NLI model. Its outputs are matched to the task's labels by name, never by position."""

import numpy as np

from harness.errors import InputError, suggest
from harness.methods.base import Prepared, Texts, choose, fit
from harness.models.requests import Classify, Floats, Ruler
from harness.specs.methods import Classifier
from harness.types import Answer, Exam


def prepare(method: Classifier, exam: Exam, ruler: Ruler, seed: int) -> Prepared[Floats]:
    names = _output_names(method, exam, ruler)

    def request(texts: Texts) -> Classify:
        if exam.kind == "verification":
            return Classify([(texts["premise"], texts["hypothesis"])])
        return Classify([(texts["text"], texts["text_pair"] or None)])

    fitted = [(item, *fit(exam, item, request, ruler)) for item in exam.items]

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
        for (item, _, truncated), *scores in zip(fitted, *columns, strict=True):
            best, tied = choose(item, options, scores)
            if exam.kind == "verification":
                answers.append(Answer(best == 0, scores[0] - scores[1], truncated=truncated, tied=tied))
            else:
                answers.append(Answer(options[best], truncated=truncated, tied=tied))
        return [answers]

    return Prepared(Classify([request(texts).inputs[0] for _, texts, _ in fitted]), read)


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
