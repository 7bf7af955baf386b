"""Ask the model, and read yes or no, a label or an option from its reply. A reply that gives none is wrong."""

import re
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

        runs_on = not (chat and counter.has_chat)

        def answer(item: Item, asked: Generate, reply: str) -> Answer:
            said = own_turn(reply, asked.prompts[0], self.shots > 0) if runs_on and not opening else opening + reply
            return Answer(kind.read_reply(said, self.options(exam, item)), reply=reply)

        whole = Generate([each.prompts[0] for each in requests], self.max_new_tokens, chat=chat, seed=seed)
        return Prepared(whole, lambda replies: [list(map(answer, exam.items, requests, replies))], shortened)


def own_turn(reply: str, prompt: str, has_shots: bool) -> str:
    """A model that continues plain text goes on to make up further items. This is its reply up to the first of them.

    An item opens as the prompt does, or with one of its headings but the last, such as `Question:`. Solved examples
    are also parted by a blank line.
    """
    if "<think>" in reply:
        return reply
    headings = re.findall(r"^\w+(?: \w+)?:", prompt, re.MULTILINE)
    openings = {" ".join(prompt.split()[:3]), *headings} - {"", *headings[-1:]}
    starts = [re.escape(opening) for opening in sorted(openings)]
    if has_shots:
        starts.append("\n")
    return re.split(rf"\n(?:{'|'.join(starts)})", reply.strip(), maxsplit=1)[0] if starts else reply
