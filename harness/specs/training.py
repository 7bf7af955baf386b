"""The `training` block of a submission: its recipe."""

import itertools
import math
import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    SerializerFunctionWrapHandler,
    Tag,
    model_serializer,
    model_validator,
)

from harness.errors import InputError, quote
from harness.specs.base import KeyFault, OneOrMore, Spec, Text, beside, is_unset
from harness.specs.document import Block, read_document
from harness.specs.shipped import find, is_yaml, shipped
from harness.specs.sources import Corpus
from harness.types import Settings

MAX_COMBINATIONS = 256

Count = Annotated[int, Field(gt=0)]
Rate = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(gt=0, lt=1)]
Trains = Literal["model", "adapter", "head"]


def _corpus(value: Any) -> Any:
    """A corpus is written in place, or named: a shipped one, a YAML file, or the text itself as a file or folder."""
    if not isinstance(value, str):
        return value
    if value not in shipped("corpora") and not is_yaml(value) and (beside(value).exists() or {".", "/"} & set(value)):
        return {"path": value}
    try:
        return read_document(find("corpora", value))
    except InputError as error:
        raise ValueError(str(error)) from None


NamedCorpus = Annotated[Corpus, BeforeValidator(_corpus)]


def _adapter_kind(value: str) -> str:
    """The adapters library would also take a file's path."""
    one = r"\s*[\w+]+(\[[\w\s=,.'\"\[\]+-]*\])?\s*"
    if not re.fullmatch(rf"{one}(\|{one})*", value):
        raise ValueError(
            f"{quote(value)} is no kind of adapter; write one such as seq_bn or lora[r=16]. A ready adapter goes under "
            "`model`"
        )
    return value


class Lora(Spec):
    """An adapter of PEFT. The keys are those of its `LoraConfig`."""

    peft: Literal["lora"]
    r: Annotated[int, Field(gt=0, le=4096)] = 8
    lora_alpha: Rate = 8
    lora_dropout: Annotated[float, Field(ge=0, lt=1)] = 0
    target_modules: OneOrMore[Text] | None = None
    """By default, every linear layer of the model's blocks."""
    use_rslora: bool = False
    use_dora: bool = False

    def __str__(self) -> str:
        changed = self.model_dump(mode="json", exclude={"peft"}, exclude_defaults=True)
        return " ".join(["peft lora", *(f"{key}={value}" for key, value in changed.items())])


NewAdapter = Annotated[
    Annotated[str, AfterValidator(_adapter_kind), Tag("adapters")] | Annotated[Lora, Tag("of peft")],
    Discriminator(lambda value: "adapters" if isinstance(value, str) else "of peft"),
]


class BaseStage(Spec):
    KEEPS_EVERY_CHECKPOINT: ClassVar[bool] = False

    stage: str
    adapter: NewAdapter | None = Field(None, exclude_if=is_unset)
    trains: Trains | None = Field(None, exclude_if=is_unset)
    batch_size: Count
    epochs: Count
    checkpoints: Count | None = None
    patience: Count | None = Field(None, exclude_if=is_unset)
    learning_rate: Rate | None = None
    weight_decay: Annotated[float, Field(ge=0)] = 0.01
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.0
    precision: Literal["float32", "bfloat16"] = Field("float32", exclude_if=lambda value: value == "float32")

    @property
    def checkpoint_count(self) -> int:
        return self.checkpoints or self.epochs

    @property
    def adapter_library(self) -> Literal["adapters", "peft"] | None:
        if self.adapter is None:
            return None
        return "peft" if isinstance(self.adapter, Lora) else "adapters"

    def steps(self, examples: int) -> int:
        return self.epochs * math.ceil(examples / self.batch_size)

    @model_validator(mode="after")
    def _settings_fit(self) -> Self:
        if self.adapter and self.trains not in (None, "adapter"):
            raise KeyFault(["trains"], "a new `adapter` has to be trained; keep one of the two keys")
        if self.patience and self.KEEPS_EVERY_CHECKPOINT:
            raise KeyFault(
                ["patience"], "the tasks choose among this stage's checkpoints, so it runs on; remove the key"
            )
        return self


class TextStage(BaseStage):
    """A stage that learns from running text."""

    corpus: OneOrMore[NamedCorpus]
    max_documents: Count | None = None
    document_tokens: Count | None = None
    max_tokens: Count | None = None
    held_out: Share
    block_size: Annotated[int, Field(ge=2)]


class CausalLM(TextStage):
    KEEPS_EVERY_CHECKPOINT = True

    stage: Literal["causal-lm"]
    batch_size: Count = 2
    epochs: Count = 1
    learning_rate: Rate = 2e-4
    held_out: Share = 0.2
    block_size: Annotated[int, Field(ge=2)] = 256


class MaskedLM(TextStage):
    stage: Literal["masked-lm"]
    batch_size: Count = 8
    epochs: Count = 2
    learning_rate: Rate = 1e-4
    held_out: Share = 0.1
    block_size: Annotated[int, Field(ge=8)] = 512
    masking: Share = 0.15


class Classification(BaseStage):
    """A new head for each task, trained on that task's train split."""

    stage: Literal["classification"]
    batch_size: Count = 32
    epochs: Count = 4
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.06
    max_length: Annotated[int, Field(ge=8)] | None = None


Stage = Annotated[CausalLM | MaskedLM | Classification, Field(discriminator="stage")]


class Grid(Spec):
    """A stage as it is written. Where it has lists of values, each combination of them is an option."""

    options: tuple[Stage, ...]

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, written: Any) -> Any:
        if not isinstance(written, Block):
            return {"options": [written]}
        lists = {key: values for key, values in written.items() if isinstance(values, list) and key != "corpus"}
        for key, values in lists.items():
            if key == "stage" or not values:
                raise KeyFault([key], "write one value here")
        if math.prod(map(len, lists.values())) > MAX_COMBINATIONS:
            raise ValueError(f"its lists have more than {MAX_COMBINATIONS} combinations; shorten them")
        options = [Block(written | dict(zip(lists, each, strict=True))) for each in itertools.product(*lists.values())]
        for option in options:
            option.place = written.place
        known: dict[str, type[BaseStage]] = {
            "causal-lm": CausalLM,
            "masked-lm": MaskedLM,
            "classification": Classification,
        }
        written.known_keys = list(known.get(str(written.get("stage")), BaseStage).model_fields)
        return {"options": options}

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len({option.model_dump_json() for option in self.options}) < len(self.options):
            raise ValueError("a list has one value twice; keep one")
        return self

    @model_serializer(mode="wrap")
    def _as_written(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        dumps = serialize(self)["options"]
        written = dict(dumps[0])
        for key in self.varied:
            values = {getattr(option, key): dump.get(key) for option, dump in zip(self.options, dumps, strict=True)}
            # A key that is at its default may be left out of a dump.
            written[key] = [value if dumped is None else dumped for value, dumped in values.items()]
        return written

    @property
    def first(self) -> Stage:
        """What all options share, such as the kind of stage and its corpus, can be read from this one."""
        return self.options[0]

    @property
    def corpora(self) -> tuple[Corpus, ...]:
        return self.first.corpus if isinstance(self.first, TextStage) else ()

    @property
    def varied(self) -> list[str]:
        return [key for key, value in self.first if any(getattr(option, key) != value for option in self.options)]

    def settings(self, option: Stage, prefix: str = "") -> Settings:
        """What tells an option from the others."""
        return {prefix + key: str(getattr(option, key)) for key in self.varied}
