"""What an explanation task fixes, so that its rows compare: the probe, and the judge."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from harness.specs.base import Count, KeyFault, Rate, Spec
from harness.specs.repository import NamedRepository, Repository
from harness.training.stages.classification import ClassificationStage

Size = Annotated[int, Field(gt=0, le=8192)]


class ProbeSettings(Spec):
    tokenizer: NamedRepository = Repository(
        name="openai-community/gpt2", revision="607a30d783dfa663caf39e06633721c8d4cfcd7e"
    )
    lowercase: bool = True
    min_count: Count = 2
    max_tokens: Annotated[int, Field(gt=0, le=1024)] = 50
    embedding_size: Size = 256
    hidden_size: Size = 256
    lstm_layers: Annotated[int, Field(gt=0, le=8)] = 1
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.2
    normalise: bool = True
    convolution: bool = False
    learning_rate: Rate = 2e-3
    batch_size: Count = 64
    epochs: Count = 6
    check_every: Count = 1
    patience: Count = 2
    sampling: Literal["greedy", "top-k", "top-k-first-half", "top-k-second-half"] = "greedy"
    top_k: Count = 3


def _classification(value: Any) -> Any:
    if isinstance(value, dict):
        value.setdefault("stage", "classification")
    return value


class Judge(Spec):
    """A classifier that learns to read the label off the human explanations."""

    model: NamedRepository
    training: Annotated[ClassificationStage, BeforeValidator(_classification)] = ClassificationStage(
        stage="classification", epochs=1
    )

    @model_validator(mode="after")
    def _keeps_to_one_checkpoint_kind(self) -> Self:
        if self.training.trains == "adapter" and not self.training.adapter:
            raise KeyFault(["training", "trains"], "say which kind, as in `adapter: seq_bn`")
        return self
