"""Which option does the model find likelier after the prompt? Zero-shot or few-shot."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, model_validator

from harness.backends.requests import Masking, Score, TokenCounter
from harness.methods.base import Exam, Prepared, Texts
from harness.methods.fitting import fit_all
from harness.methods.imagination import imagined_item
from harness.methods.own_requests import own_requests
from harness.methods.prompts import Prompted, prompter, separator
from harness.specs.base import KeyFault, Text, distinct
from harness.types import Answer, Item, Label


class Likelihood(Prompted):
    REQUEST = Score
    IMAGINES = True

    name: Literal["likelihood"]
    answers: Annotated[tuple[Text, ...], AfterValidator(distinct)] = ("Yes", "No")
    masking: Masking = "within-word"

    @model_validator(mode="after")
    def _two_answers(self) -> Self:
        if len(self.answers) != 2:
            raise KeyFault(["answers"], "give the word for true and the word for false, such as [Yes, No]")
        return self

    def options(self, exam: Exam, item: Item) -> dict[Label, str]:
        options = super().options(exam, item)
        return dict(zip(options, self.answers, strict=True)) if exam.kind.HAS_CLAIMS else options

    def prepare(self, exam: Exam, counter: TokenCounter, seed: int) -> Prepared[Any]:
        if self.template_for(exam.kind_name) is None:
            return own_requests(exam, seed)
        prompt = prompter(self, exam, seed, lambda example: self.options(exam, example.item)[example.label])

        def request(item: Item, texts: Texts) -> Score:
            context = prompt(item, imagined_item(texts, exam.language) if "elaboration" in texts else texts)
            options = [separator(context) + words for words in self.options(exam, item).values()]
            return Score([(context, options)], self.masking, bool(self.chat))

        def read(scores: list[list[float]]) -> list[list[Answer]]:
            kind, items = exam.kind, zip(exam.items, scores, strict=True)
            return [[kind.answer(item, self.options(exam, item), sums) for item, sums in items]]

        requests, shortened = fit_all(exam, request, counter)
        return Prepared(Score([each.questions[0] for each in requests], self.masking, bool(self.chat)), read, shortened)
