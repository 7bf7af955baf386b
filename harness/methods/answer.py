"""Ask the model, and read yes or no, a label or an option from its reply. A reply that gives none is wrong."""

from typing import Annotated, Literal

from pydantic import Field

from harness.backends.requests import Generate, TokenCounter
from harness.methods.base import Exam, Prepared, Texts, without_thoughts
from harness.methods.fitting import fit_all
from harness.methods.prompts import Prompted, prompter
from harness.types import Answer, Item


class Ask(Prompted):
    REQUEST = Generate

    name: Literal["answer"]
    max_new_tokens: Annotated[int, Field(gt=0)] = 16

    def prepare(self, exam: Exam, counter: TokenCounter, seed: int) -> Prepared[list[str]]:
        kind = exam.kind
        prompt = prompter(self, exam, seed, lambda each: kind.reply_for(each.label, self.options(exam, each.item)))

        def request(item: Item, texts: Texts) -> Generate:
            return Generate([prompt(item, texts)], self.max_new_tokens, chat=True)

        def answer(item: Item, reply: str) -> Answer:
            return Answer(kind.read_reply(without_thoughts(reply).strip(), self.options(exam, item)), reply=reply)

        requests, shortened = fit_all(exam, request, counter)
        whole = Generate([each.prompts[0] for each in requests], self.max_new_tokens, chat=True, seed=seed)
        return Prepared(whole, lambda replies: [list(map(answer, exam.items, replies))], shortened)
