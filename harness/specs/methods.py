"""The `method` block of a submission."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    field_serializer,
    model_validator,
)

from harness.errors import suggest
from harness.specs.base import KeyFault, OneOrMore, Spec, Text, distinct, is_unset, shorthand
from harness.specs.models import Model
from harness.specs.probes import ProbeSettings
from harness.specs.task import TEXT_ROLES
from harness.specs.templates import TemplateText, template
from harness.types import Kind, Settings


class Imagination(Spec):
    """The model elaborates on the premise before it judges."""

    model: Model | None = None
    sentences: Annotated[OneOrMore[Annotated[int, Field(gt=0)]], AfterValidator(distinct)] = (1, 2, 3)
    top_p: Annotated[float, Field(gt=0, le=1)] = 0.9
    max_new_tokens: Annotated[int, Field(gt=0)] = 120


class BaseMethod(Spec):
    KINDS: ClassVar[tuple[Kind, ...]]

    name: str
    imagination: Imagination | None = None

    def variants(self, kind: Kind) -> list[Settings]:
        """The method's own candidates. One pass of the model answers for all of them."""
        return [{}]

    @property
    def shot_count(self) -> int:
        return 0

    def check_kind(self, kind: Kind) -> None:
        """Raise a `KeyFault` if the method, as it is set, can't answer tasks of this kind."""
        if kind not in self.KINDS:
            others = [name for name, method in METHODS.items() if kind in method.KINDS]
            raise KeyFault(["name"], f"this method can't answer {kind} tasks; use {' or '.join(others)}")
        if self.imagination and (kind != "verification" or self.name not in ("similarity", "likelihood")):
            raise KeyFault(["imagination"], "it wraps similarity or likelihood, on verification tasks; remove it")


class Worded(BaseMethod):
    """A method that shows the model a classification task's labels, or the words that stand for them."""

    wordings: dict[str, Text] = Field(default_factory=dict, exclude_if=is_unset)

    def words_for(self, labels: Sequence[str]) -> list[str]:
        """Raises a `KeyFault` unless each label has a wording of its own, or none is given."""
        known = {label.casefold(): words for label, words in self.wordings.items()}
        for label in labels if known else ():
            if label.casefold() not in known:
                raise KeyFault(
                    ["wordings"], f'the label "{label}" has no wording, only {", ".join(self.wordings)} do; add it'
                )
        words = [known.get(label.casefold(), label) for label in labels]
        if len({each.casefold() for each in words}) < len(words):
            raise KeyFault(["wordings"], "two labels have the same wording; give each its own")
        return words


class Similarity(Worded):
    KINDS = ("verification", "classification")

    name: Literal["similarity"]
    descriptions: Annotated[OneOrMore[Text], AfterValidator(distinct)] = (
        "This is an entailment",
        "This statement makes sense",
        "This statement is logical",
    )

    def variants(self, kind: Kind) -> list[Settings]:
        return [{"description": description} for description in self.descriptions] if kind == "verification" else [{}]


def _for_every_kind(value: Any) -> Any:
    return dict.fromkeys(("verification", "classification", "choice"), value) if isinstance(value, str) else value


class Prompted(Worded):
    """A method that puts the item into a prompt, after solved examples if it has `shots`."""

    TEMPLATES: ClassVar[dict[Kind, str]]

    template: Annotated[dict[Kind, TemplateText], BeforeValidator(_for_every_kind)] = Field(default_factory=dict)
    shots: Annotated[int, Field(ge=0, le=1000)] = 0

    @property
    def shot_count(self) -> int:
        return self.shots

    def template_for(self, kind: Kind) -> str:
        return self.template.get(kind, self.TEMPLATES[kind])

    def check_kind(self, kind: Kind) -> None:
        super().check_kind(kind)
        if kind == "lm-eval":
            if self.shots:
                raise KeyFault(["shots"], "an lm-eval task writes its own prompts; set `shots` in the task's file")
            return
        roles = {*TEXT_ROLES[kind], *([] if kind == "verification" else ["options"])}
        used = template(self.template_for(kind)).variables
        for name in sorted(used - roles):
            raise KeyFault(["template", kind], f'a {kind} item has no "{name}"; {suggest(name, sorted(roles))}')
        for name in sorted(roles.intersection(re.findall(r"(?<!\{)\{\s*(\w+)\s*\}", self.template_for(kind)))):
            raise KeyFault(["template", kind], f"single braces stay as they are; write {{{{ {name} }}}}")
        if not used:
            raise KeyFault(["template", kind], f"it never shows the item; add {{{{ {TEXT_ROLES[kind][-1]} }}}}")


YES_NO_QUESTION = (
    "{% if premise %}{{ premise }}\nStatement: {{ hypothesis }}\nQuestion: Does the statement follow?"
    "{% else %}Statement: {{ hypothesis }}\nQuestion: Is the statement true?{% endif %} Yes or No?"
)
LABEL_QUESTION = (
    "{{ text }}\n{% if text_pair %}{{ text_pair }}\n{% endif %}"
    "Question: Which label fits? Reply with one of: {{ options }}.\nAnswer:"
)


class Likelihood(Prompted):
    KINDS = ("verification", "classification", "choice", "lm-eval")
    TEMPLATES: ClassVar[dict[Kind, str]] = {
        "verification": YES_NO_QUESTION + "\nAnswer:",
        "classification": LABEL_QUESTION,
        "choice": "{{ context }}",
    }

    name: Literal["likelihood"]
    answers: Annotated[tuple[Text, ...], AfterValidator(distinct)] = ("Yes", "No")

    @model_validator(mode="after")
    def _two_answers(self) -> Self:
        if len(self.answers) != 2:
            raise KeyFault(["answers"], "give the word for true and the word for false, such as [Yes, No]")
        return self


class Ask(Prompted):
    KINDS = ("verification", "classification", "choice")
    TEMPLATES: ClassVar[dict[Kind, str]] = {
        "verification": YES_NO_QUESTION + "\nAnswer:",
        "classification": LABEL_QUESTION,
        "choice": "{{ context }}\n{{ options }}\nQuestion: Which option is right? Reply with its letter.\nAnswer:",
    }

    name: Literal["answer"]
    max_new_tokens: Annotated[int, Field(gt=0)] = 16


class Classifier(BaseMethod):
    KINDS = ("verification", "classification")

    name: Literal["classifier"]
    labels: dict[str, Text] = Field(default_factory=dict)


def _layers(value: str) -> str:
    written = re.sub(r"\s", "", value.lower().replace("–", "-"))
    if not re.fullmatch(r"last|all|\d{1,3}(-\d{1,3})?(\+\d{1,3}(-\d{1,3})?)*", written):
        raise ValueError(
            "write a layer's number (0 is the embedding layer), `last`, `all`, or a set such as 1-4 or 0+6"
        )
    return written


class Probe(BaseMethod):
    KINDS = ("explanation",)

    name: Literal["probe"]
    layers: Annotated[OneOrMore[Annotated[str, AfterValidator(_layers)]], AfterValidator(distinct)] = ()
    settings: ProbeSettings | None = None

    @field_serializer("settings", mode="wrap")
    def _only_what_is_set(self, settings: ProbeSettings | None, serialize: SerializerFunctionWrapHandler) -> Any:
        """The others are the task's, and not the defaults."""
        return settings and {key: v for key, v in serialize(settings).items() if key in settings.model_fields_set}

    def changes(self, fixed: ProbeSettings) -> dict[str, Any]:
        """The settings in which this differs from a task's probe."""
        own = self.settings or ProbeSettings()
        return {key: value for key, value in own if key in own.model_fields_set and value != getattr(fixed, key)}

    def candidates(self, last: int) -> dict[str, tuple[int, ...]]:
        """Each candidate's layers, by name. By default they are five single ones, spread from the first to the last."""
        found: dict[tuple[int, ...], str] = {}
        for written in self.layers or [str(round(last * quarter / 4)) for quarter in range(5)]:
            name = {"last": str(last), "all": f"0-{last}"}.get(written, written)
            spans = [[int(end) for end in part.split("-")] for part in name.split("+")]
            if any(span[0] > span[-1] or span[-1] > last for span in spans):
                raise KeyFault(["layers"], f"there is no layer {written}; the model has 0 (its embeddings) to {last}")
            found.setdefault(tuple(sorted({layer for span in spans for layer in range(span[0], span[-1] + 1)})), name)
        return {str(layers[0]) if len(layers) == 1 else name: layers for layers, name in found.items()}


METHODS: dict[str, type[BaseMethod]] = {
    "similarity": Similarity,
    "likelihood": Likelihood,
    "answer": Ask,
    "classifier": Classifier,
    "probe": Probe,
}
Method = Annotated[
    Similarity | Likelihood | Ask | Classifier | Probe, Field(discriminator="name"), BeforeValidator(shorthand("name"))
]
