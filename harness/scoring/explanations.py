"""The numbers that an explanation's prediction holds, for its layer and beside it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from harness.results.format import RANDOM, Prediction


@cache
def _bleu() -> Any:
    from sacrebleu.metrics.bleu import BLEU

    return BLEU(lowercase=True, max_ngram_order=2, effective_order=True, force=True)


def ngram_counts(text: str, references: Sequence[str]) -> tuple[int, int, int, int]:
    """sacrebleu's counts for BLEU-2: the text's words, the closest reference's, and matching words and pairs."""
    score = _bleu().sentence_score(text, list(references))
    return score.sys_len, score.ref_len, score.counts[0], score.counts[1]


def by_source(rows: Sequence[Prediction]) -> Iterator[tuple[str, list[Prediction]]]:
    """The predictions as they would be if each layer, control or baseline were the chosen one."""
    for name in rows[0].readings or {}:
        yield (
            name,
            [
                replace(row, source=name, prediction=own.judged, readings={RANDOM: row.readings[RANDOM], name: own})
                for row in rows
                if row.readings and (own := row.readings[name])
            ],
        )
