"""Is the statement closer than its negation to a label description, in the model's embeddings? (Dona 2023)

In classification, the text takes the label whose wording is closest to it.
"""

from collections.abc import Sequence

import numpy as np

from harness.errors import HarnessError, InputError
from harness.methods.base import Prepared, Texts, choose, fit
from harness.methods.imagination import imagined_statements
from harness.methods.statements import statement_and_negation
from harness.models.requests import Embed, Floats, Ruler
from harness.specs.methods import Similarity
from harness.types import Answer, Exam

_ROWS_AT_ONCE = 4096


def prepare(method: Similarity, exam: Exam, ruler: Ruler, seed: int) -> Prepared[Floats]:
    descriptions = method.words_for(exam.labels) or method.descriptions
    if not ruler.fits(Embed(descriptions)):
        raise InputError(f"a description is longer than the model's window of {ruler.window:,} tokens; shorten it")
    return (_classify if exam.kind == "classification" else _verify)(descriptions, exam, ruler)


def _classify(wordings: Sequence[str], exam: Exam, ruler: Ruler) -> Prepared[Floats]:
    def request(texts: Texts) -> Embed:
        return Embed([" ".join(filter(None, texts.values()))])

    fitted = [(item, *fit(exam, item, request, ruler)) for item in exam.items]

    def read(vectors: Floats) -> list[list[Answer]]:
        labels, answers = _unit(vectors[: len(wordings)]), []
        for (item, _, truncated), vector in zip(fitted, vectors[len(wordings) :], strict=True):
            best, tied = choose(item, wordings, (labels @ _unit(vector[None])[0]).tolist())
            answers.append(Answer(exam.labels[best], truncated=truncated, tied=tied))
        return [answers]

    return Prepared(
        Embed([*wordings, *(request(texts).texts[0] for _, texts, _ in fitted)]), read, [cut for *_, cut in fitted]
    )


def _verify(wordings: Sequence[str], exam: Exam, ruler: Ruler) -> Prepared[Floats]:
    def request(texts: Texts) -> Embed:
        return Embed(imagined_statements(texts) if "elaboration" in texts else statement_and_negation(texts))

    fitted = [fit(exam, item, request, ruler) for item in exam.items]
    count = len(wordings)

    def read(vectors: Floats) -> list[list[Answer]]:
        descriptions = _unit(vectors[:count]).T
        scores = np.concatenate(
            [
                (_unit(pairs[0::2]) - _unit(pairs[1::2])) @ descriptions
                for pairs in np.split(vectors[count:], range(_ROWS_AT_ONCE, len(vectors) - count, _ROWS_AT_ONCE))
            ]
        )
        return [
            [
                Answer(score >= 0, score, truncated=truncated, tied=score == 0)
                for score, (_, truncated) in zip(column, fitted, strict=True)
            ]
            for column in scores.T.tolist()
        ]

    return Prepared(
        Embed([*wordings, *(text for texts, _ in fitted for text in request(texts).texts)]),
        read,
        [cut for *_, cut in fitted],
    )


def _unit(vectors: Floats) -> Floats:
    """In float64, since the scores are differences near 1e-3 between cosines near 1."""
    precise = vectors.astype(np.float64)
    norms = np.linalg.norm(precise, axis=1, keepdims=True)
    if not norms.all():
        raise HarnessError("the model gave an embedding of all zeros, which has no direction; its weights are damaged")
    unit: Floats = precise / norms
    return unit
