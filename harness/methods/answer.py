"""Ask the model, and read yes or no, a label or an option from its reply. A reply that gives none is wrong."""

from typing import Annotated, Literal

from pydantic import Field

from harness.backends.requests import Generate, TokenCounter
from harness.kinds.markup import open_thought
from harness.methods.base import Exam, Prepared, Texts
from harness.methods.fitting import fit_all
from harness.methods.prompts import Prompted, prompter
from harness.types import Answer, Item


class Ask(Prompted):
    REQUEST = Generate

    name: Literal["answer"]
    max_new_tokens: Annotated[int, Field(gt=0)] = 16

    def prepare(self, exam: Exam, counter: TokenCounter, seed: int) -> Prepared[list[str]]:
        kind, chat = exam.kind, self.chat is not False
        if self.chat:
            counter.check_chat()
        prompt = prompter(self, exam, seed, lambda each: kind.reply_for(each.label, self.options(exam, each.item)))

        def request(item: Item, texts: Texts) -> Generate:
            return Generate([prompt(item, texts)], self.max_new_tokens, chat=chat)

        requests, shortened = fit_all(exam, request, counter)
        # Where the template opens a thinking block, a reply that never closes it is all thought.
        opening = open_thought(counter.lines(requests[0])[-1][1]) if requests else ""

        def answer(item: Item, reply: str) -> Answer:
            return Answer(kind.read_reply(opening + reply, self.options(exam, item)), reply=reply)

        whole = Generate([each.prompts[0] for each in requests], self.max_new_tokens, chat=chat, seed=seed)
        return Prepared(whole, lambda replies: [list(map(answer, exam.items, replies))], shortened)
