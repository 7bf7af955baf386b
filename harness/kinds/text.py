"""How well does the model predict running text?"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar, Literal

from harness.kinds.base import Shown
from harness.kinds.likelihoods import BITS_PER_BYTE, WORD_PERPLEXITY, item_bits_per_byte
from harness.kinds.metrics import Definition
from harness.kinds.unlabelled import Unlabelled
from harness.results.format import Prediction
from harness.types import Answer, Example, Item, Label

_BYTE_VALUES = 256


class RunningText(Unlabelled):
    TEXTS = REQUIRED = ("text",)
    UNUSED_KEYS = (*Unlabelled.UNUSED_KEYS, "extra_metrics")
    METRICS: ClassVar[Mapping[str, Definition]] = {"bits_per_byte": BITS_PER_BYTE, "word_perplexity": WORD_PERPLEXITY}
    PRIMARY = ("bits_per_byte",)
    ALSO_PRINTED = ("word_perplexity",)
    METHODS = ("likelihood",)
    IS_SCORED_WHOLE = SPELLS_UNKNOWNS = True
    HEADINGS = ("", "Bits per byte")

    kind: Literal["text"]

    @classmethod
    def answer(cls, item: Item, options: Mapping[Label, str], scores: Sequence[float]) -> Answer:
        return Answer(None, scores=tuple(scores))

    def target(self, example: Example) -> str:
        return example.item.texts["text"]

    def marked(self, example: Example, row: Prediction) -> Prediction:
        if not row.scores:
            return row
        text = self.target(example)
        words = {"words": float(len(text.split()))}
        return replace(row, scores=None, logprob=row.scores[0], bytes=len(text.encode()), values=words)

    def chance(self, test: Sequence[Example], labels: Sequence[str]) -> float:
        return 0.0

    def baselines(self, solved: Sequence[Example], test: Sequence[Example]) -> dict[str, list[Answer]]:
        """A model that knows only how common each byte is: in train or dev, or without those in test itself."""
        counts = Counter(range(_BYTE_VALUES))
        for example in solved or test:
            counts.update(self.target(example).encode())
        logprobs = {byte: math.log(count / counts.total()) for byte, count in counts.items()}
        totals = (math.fsum(logprobs[byte] for byte in self.target(example).encode()) for example in test)
        return {"frequencies": [Answer(None, scores=(total,)) for total in totals]}

    @classmethod
    def shown(cls, item: Item, row: Prediction) -> Shown:
        return Shown(item.texts, "", "", True, item_bits_per_byte(row))
