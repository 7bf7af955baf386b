"""The keys of a new LoRA."""

from typing import Annotated, Literal

from pydantic import Field

from harness.specs.base import OneOrMore, Rate, Spec, Text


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
