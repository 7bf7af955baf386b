"""The `training` block of a submission: its recipe."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from harness.errors import InputError
from harness.specs.base import OneOrMore, Spec, beside
from harness.specs.document import read_document
from harness.specs.shipped import find, is_yaml, shipped
from harness.specs.sources import Corpus

Count = Annotated[int, Field(gt=0)]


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


class CausalLM(Spec):
    stage: Literal["causal-lm"]
    corpus: OneOrMore[Annotated[Corpus, BeforeValidator(_corpus)]]
    max_documents: Count | None = None
    document_tokens: Count | None = None
    max_tokens: Count | None = None
    held_out: Annotated[float, Field(gt=0, lt=1)] = 0.2
    block_size: Annotated[int, Field(ge=2)] = 256
    batch_size: Count = 2
    epochs: Count = 1
    checkpoints: Count | None = None
    learning_rate: Annotated[float, Field(gt=0)] = 2e-4
    weight_decay: Annotated[float, Field(ge=0)] = 0.01
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.0

    @property
    def checkpoint_count(self) -> int:
        return self.checkpoints or self.epochs
