"""Which option does the model find likelier after the prompt? Zero-shot or few-shot."""

from collections.abc import Sequence
from functools import partial

from harness.methods.base import Prepared, Texts, choose, fit
from harness.methods.imagination import imagined_item
from harness.methods.prompts import prompter, separator
from harness.models.requests import Ruler, Score
from harness.specs.methods import Likelihood
from harness.types import Answer, Exam, Example, Item


def prepare(method: Likelihood, exam: Exam, ruler: Ruler, seed: int) -> Prepared[list[list[float]]]:
    words = method.words_for(exam.labels)

    def options(item: Item) -> Sequence[str]:
        return item.choices or words or method.answers

    def solution(example: Example) -> str:
        if exam.kind == "classification":
            return words[exam.labels.index(str(example.label))]
        return example.item.choices[int(example.label)] if exam.kind == "choice" else method.answers[not example.label]

    prompt = prompter(method, exam, seed, solution)

    def request(item: Item, texts: Texts) -> Score:
        context = prompt(item, imagined_item(texts) if "elaboration" in texts else texts)
        return Score([(context, [separator(context) + option for option in options(item)])])

    fitted = [(item, *fit(exam, item, partial(request, item), ruler)) for item in exam.items]

    def answer(item: Item, truncated: bool, sums: list[float]) -> Answer:
        best, tied = choose(item, options(item), sums)
        if exam.kind == "verification":
            return Answer(best == 0, sums[0] - sums[1], truncated=truncated, tied=tied)
        if exam.kind == "classification":
            return Answer(exam.labels[best], truncated=truncated, tied=tied)
        per_character = [total / len(choice) for total, choice in zip(sums, item.choices, strict=True)]
        best_norm, _ = choose(item, item.choices, per_character)
        return Answer(best, scores=tuple(sums), prediction_norm=best_norm, truncated=truncated, tied=tied)

    def read(scores: list[list[float]]) -> list[list[Answer]]:
        return [[answer(item, truncated, sums) for (item, _, truncated), sums in zip(fitted, scores, strict=True)]]

    return Prepared(
        Score([request(item, texts).questions[0] for item, texts, _ in fitted]), read, [cut for *_, cut in fitted]
    )
