"""Is the statement closer than its negation to a label description, in the model's embeddings? (Dona 2023)"""

import numpy as np

from harness.errors import HarnessError, InputError
from harness.methods.base import Prepared, Texts, fit
from harness.methods.imagination import imagined_statements
from harness.methods.statements import statement_and_negation
from harness.models.requests import Embed, Floats, Ruler
from harness.specs.methods import Similarity
from harness.types import Answer, Exam

_ROWS_AT_ONCE = 4096


def prepare(method: Similarity, exam: Exam, ruler: Ruler, seed: int) -> Prepared[Floats]:
    def request(texts: Texts) -> Embed:
        return Embed(imagined_statements(texts) if "elaboration" in texts else statement_and_negation(texts))

    if not ruler.fits(Embed(method.descriptions)):
        raise InputError(f"a description is longer than the model's window of {ruler.window:,} tokens; shorten it")
    fitted = [fit(exam, item, request, ruler) for item in exam.items]
    count = len(method.descriptions)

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
        Embed([*method.descriptions, *(text for texts, _ in fitted for text in request(texts).texts)]), read
    )


def _unit(vectors: Floats) -> Floats:
    """In float64, since the scores are differences near 1e-3 between cosines near 1."""
    precise = vectors.astype(np.float64)
    norms = np.linalg.norm(precise, axis=1, keepdims=True)
    if not norms.all():
        raise HarnessError("the model gave an embedding of all zeros, which has no direction; its weights are damaged")
    unit: Floats = precise / norms
    return unit
