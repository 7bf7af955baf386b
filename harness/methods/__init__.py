"""How a model answers an item, one file a method. A method sees no test label and no weights: only text and replies."""

from collections.abc import Callable
from typing import Any

from harness.methods import answer, classifier, likelihood, lm_eval, similarity
from harness.methods.base import Prepared
from harness.models.requests import Ruler
from harness.specs.methods import BaseMethod
from harness.types import Exam

_METHODS: dict[str, Callable[[Any, Exam, Ruler, int], Prepared[Any]]] = {
    "similarity": similarity.prepare,
    "likelihood": likelihood.prepare,
    "answer": answer.prepare,
    "classifier": classifier.prepare,
}


def prepare(method: BaseMethod, exam: Exam, ruler: Ruler, seed: int) -> Prepared[Any]:
    if exam.kind == "lm-eval":
        return lm_eval.prepare(exam, seed)
    return _METHODS[method.name](method, exam, ruler, seed)
