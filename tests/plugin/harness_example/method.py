from typing import Literal

from harness.backends.requests import Embed
from harness.methods.base import Method, Prepared


class Nearest(Method):
    """Takes the option whose vector is nearest to the question's."""

    REQUEST = Embed
    KINDS = ("preference",)

    name: Literal["nearest"]

    def prepare(self, exam, counter, seed):
        texts = list({text: None for item in exam.items for text in item.texts.values()})

        def read(vectors):
            vector = dict(zip(texts, vectors, strict=True))
            answers = []
            for item in exam.items:
                options = exam.kind.options(item, exam.labels)
                scores = [float(vector[item.texts["question"]] @ vector[text]) for text in options.values()]
                answers.append(exam.kind.answer(item, options, scores))
            return [answers]

        return Prepared(Embed(texts), read)
