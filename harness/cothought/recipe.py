"""A CoThought recipe: the text that a model turns into training examples, and what it is asked."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from harness.backends.base import AnyModel
from harness.backends.requests import Generate
from harness.specs.base import Count, FileSpec, KeyFault, Name, OneOrMore, Spec, under
from harness.specs.extending import read_named
from harness.specs.shipped import NamedCorpus
from harness.specs.sources import Corpus
from harness.specs.templates import TemplateText, template


def _shows_the_text(prompt: str) -> str:
    if template(prompt).variables != {"text"}:
        raise ValueError("a prompt needs {{ text }}, and has no other variable")
    return prompt


Prompt = Annotated[TemplateText, AfterValidator(_shows_the_text)]


class Prompts(Spec):
    translate: Prompt | None = None
    generate: Prompt
    score: Prompt


class Source(Spec):
    """Text to make examples from."""

    corpus: OneOrMore[NamedCorpus]
    title: str = ""
    translate: bool = False

    @property
    def label(self) -> str:
        return self.title or self.corpus[0].title or self.corpus[0].filename


class Part(Source):
    as_many_as: Source | None = None
    """Another text, whose examples are made only to be counted."""


class CoThought(FileSpec):
    name: Name
    title: str = ""
    description: str = ""
    model: AnyModel
    parts: OneOrMore[Part]
    prompts: Prompts
    share: Annotated[float, Field(gt=0, le=1)] = 1
    lines: Count = 5
    min_score: Annotated[float, Field(ge=1, le=10)] = 7
    max_new_tokens: Count = 256
    top_p: Annotated[float, Field(gt=0, le=1)] = 0.9
    seed: int = 0

    @property
    def origins(self) -> list[Source]:
        return [origin for part in self.parts for origin in (part.as_many_as, part) if origin]

    @property
    def corpora(self) -> list[Corpus]:
        return [corpus for origin in self.origins for corpus in origin.corpus]

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if not self.prompts.translate and any(origin.translate for origin in self.origins):
            raise KeyFault(["prompts"], "a part is to be translated; add the prompt `translate`")
        with under("model"):
            self.model.check_requests(Generate)
        if self.model.HAS_OWN_SAMPLING:
            for key in sorted(self.model_fields_set & {"max_new_tokens", "top_p"}):
                fix = "remove it, and use `top_p` and `max_completion_tokens` under `model`"
                raise KeyFault([key], f"this has no effect on an API model; {fix}")
        return self


def load_cothought(reference: str) -> CoThought:
    return CoThought.parse(read_named("cothought", reference))
