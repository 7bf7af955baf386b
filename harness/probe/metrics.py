"""The metrics of explanations, from the readings that a prediction holds for its layer and beside it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from harness.kinds.metrics import Definition, Outcomes, Vector, Weights, accuracy
from harness.results.format import RANDOM, Prediction, Reading, Result


@cache
def _bleu() -> Any:
    from sacrebleu.metrics.bleu import BLEU

    return BLEU(lowercase=True, max_ngram_order=2, effective_order=True, force=True)


def ngram_counts(text: str, references: Sequence[str]) -> tuple[int, int, int, int]:
    """sacrebleu's counts for BLEU-2: the text's words, the closest reference's, and matching words and pairs."""
    score = _bleu().sentence_score(text, list(references))
    return score.sys_len, score.ref_len, score.counts[0], score.counts[1]


def reading_of(row: Prediction) -> Reading:
    assert row.readings and row.source
    return row.readings[row.source]


def _bits(row: Prediction) -> float | None:
    return reading_of(row).bits


def random_bits(row: Prediction) -> float | None:
    return (row.readings or {})[RANDOM].bits


def _tokens(row: Prediction) -> int:
    return reading_of(row).tokens


def _ngrams(row: Prediction) -> object:
    return reading_of(row).ngrams


def _per_token(outcomes: Outcomes, weights: Weights, bits: Vector) -> Vector:
    return outcomes.total(weights, bits) / outcomes.total(weights, outcomes.column(_tokens))


def _bits_saved(outcomes: Outcomes, weights: Weights) -> Vector:
    return _per_token(outcomes, weights, outcomes.column(random_bits) - outcomes.column(_bits))


def _perplexity(outcomes: Outcomes, weights: Weights) -> Vector:
    return np.exp2(_per_token(outcomes, weights, outcomes.column(_bits)))


def _random_perplexity(result: Result, outcomes: Outcomes) -> float:
    return float(np.exp2(outcomes.column(random_bits).sum() / outcomes.column(_tokens).sum()))


def _bleu2(outcomes: Outcomes, weights: Weights) -> Vector:
    """Corpus BLEU with words and pairs of words, unsmoothed."""
    counts = outcomes.column(_ngrams).T
    words, reference, matching, matching_pairs = (outcomes.total(weights, column) for column in counts)
    pairs = outcomes.total(weights, np.maximum(counts[0] - 1, 0))
    brevity = np.exp(np.minimum(1 - reference / words, 0))
    score: Vector = np.nan_to_num(brevity * np.sqrt(matching / words * matching_pairs / pairs))
    return score


_BITS_SAVED = Definition(
    _bits_saved,
    lambda outcomes: (np.zeros_like(outcomes.groups), outcomes.column(_tokens)),
    floor=None,
    applies=lambda outcomes: _bits(outcomes.rows[0]) is not None,
    merit=lambda row: -(_bits(row) or 0),
    chance=lambda result, outcomes: 0.0,
)
EXPLANATION_METRICS = {
    "judge_accuracy": Definition(
        accuracy,
        applies=lambda outcomes: bool((outcomes.predictions >= 0).any()),
        chance=lambda result, outcomes: 1 / (len(result.task.labels) or 2),
        is_judged=True,
        beside="bits_saved",  # A label alone satisfies a judge.
    ),
    "bits_saved": _BITS_SAVED,
    "perplexity": replace(
        _BITS_SAVED, function=_perplexity, lower_is_better=True, chance=_random_perplexity, has_paired_chance=True
    ),
    "bleu2": Definition(_bleu2, applies=lambda outcomes: bool(_ngrams(outcomes.rows[0])), chance=_BITS_SAVED.chance),
}
