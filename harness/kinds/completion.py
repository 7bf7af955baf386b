"""Does the model continue a context with one of its answers?

Under `likelihood` the answers are the texts to score, so an item carries them as its `choices`. No prompt shows them.
"""

import ast
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator

from harness.kinds import extraction
from harness.kinds.base import Question, Shown
from harness.kinds.likelihoods import BITS_PER_BYTE, PERPLEXITY, has_logprobs
from harness.kinds.markup import without_thoughts
from harness.kinds.metrics import Definition, accuracy, mean_of
from harness.kinds.unlabelled import Unlabelled
from harness.results.format import Prediction
from harness.specs.base import Text
from harness.specs.sources import TableSource
from harness.types import Answer, Example, Item, Label


def _rule(rule: str) -> str:
    if re.fullmatch(r"[a-z]+([-_ ][a-z]+)*", rule) and rule not in ("first-line", "last-number"):
        raise ValueError("write first-line, last-number, or a pattern such as 'Answer: (.*)'")
    try:
        re.compile(rule)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"this is not a valid pattern: {error}") from None
    return rule


def _listed(cell: str) -> list[str]:
    """A CSV file holds several answers as the text of a list."""
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        parts = ast.literal_eval(cell) if cell.startswith("[") else None
        if isinstance(parts, list) and parts and all(isinstance(part, str) and part.strip() for part in parts):
            return [part.strip() for part in parts]
    return [cell]


class Completion(Unlabelled):
    TEXTS = ("context",)
    REQUIRED = ("context", "answers")
    SEVERAL = ("answers",)
    MAY_BE_EMPTY = ()
    METRICS: ClassVar[Mapping[str, Definition]] = {
        "accuracy": Definition(accuracy, applies=has_logprobs),
        "bits_per_byte": BITS_PER_BYTE,
        "perplexity": PERPLEXITY,
        "exact_match": mean_of("exact_match"),
        "f1": mean_of("f1"),
    }
    PRIMARY = ("accuracy", "bits_per_byte", "exact_match", "f1")
    BY_SLICE = ("accuracy", "bits_per_byte", "exact_match", "f1")
    ALSO_PRINTED = ("accuracy", "perplexity", "exact_match", "f1")
    METHODS = ("likelihood", "answer")
    SPELLS_UNKNOWNS = True
    PROMPTS = dict.fromkeys(METHODS, "{{ context }}")
    CHOICE_NAME = "answer"

    kind: Literal["completion"]
    extract: Annotated[Text, AfterValidator(_rule)] = "first-line"

    def fields_of(self, source: TableSource) -> dict[str, tuple[str, ...]]:
        """Answers are read as explanations are: from several columns, or from one that holds a text or a list."""
        fields = super().fields_of(source)
        return fields | {"explanations": fields["answers"]}

    def cleaned(self, example: Example) -> Example:
        answers = tuple(dict.fromkeys(answer for cell in example.explanations for answer in _listed(cell)))
        return replace(example, item=replace(example.item, choices=answers), explanations=())

    def fingerprint_parts(self, splits: Mapping[str, Sequence[Example]]) -> dict[str, object]:
        return {"extract": self.extract}

    @classmethod
    def options(cls, item: Item, labels: Sequence[str]) -> dict[Label, str]:
        return {cls.LABEL: item.choices[0]}

    @classmethod
    def prompt_values(cls, item: Item, options: Mapping[Label, str]) -> dict[str, str]:
        return {}

    @classmethod
    def questions(cls, item: Item, options: Mapping[Label, str], asked: Sequence[str]) -> list[Question]:
        return [Question([answer]) for answer in item.choices]

    @classmethod
    def answer_by_likelihood(
        cls, item: Item, options: Mapping[Label, str], scores: Sequence[float], greedy: Sequence[bool]
    ) -> Answer:
        return Answer(any(greedy), scores=tuple(scores))

    @classmethod
    def read_reply(cls, reply: str, options: Mapping[Label, str]) -> Label | None:
        """All that the model said, which `marked` grades and takes out."""
        return without_thoughts(reply)

    def target(self, example: Example) -> str:
        """The first answer, so that every model is measured on the same bytes."""
        return f" {example.item.choices[0]}"

    def marked(self, example: Example, row: Prediction) -> Prediction:
        if row.scores:
            return replace(row, scores=None, logprob=row.scores[0], bytes=len(self.target(example).encode()))
        found = extraction.extract(str(row.prediction or ""), self.extract, self.language)
        exact_match, f1 = extraction.grade(found, example.item.choices, self.extract, self.language)
        prediction = None if found is None else bool(exact_match)
        return replace(row, prediction=prediction, values={"exact_match": exact_match, "f1": f1})

    def chance(self, test: Sequence[Example], labels: Sequence[str]) -> float:
        return 0.0

    def baselines(self, solved: Sequence[Example], test: Sequence[Example]) -> dict[str, list[Answer]]:
        return {}

    @classmethod
    def shown(cls, item: Item, row: Prediction) -> Shown:
        said = "no answer" if row.prediction is None else "this answer" if row.prediction else "other words"
        score = row.values["f1"] if row.values else row.logprob
        return Shown(item.texts, " | ".join(item.choices), said, bool(row.prediction), score, lists_choices=False)
