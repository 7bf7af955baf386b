"""What a method can ask of a model, in text. Each back end answers the kinds of request that it can."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from harness.types import Advance

Reply = TypeVar("Reply")
Head = Literal["embed", "language", "classify", "fill"]
Floats = NDArray[np.floating]


class Request(Generic[Reply]):
    HEAD: ClassVar[Head]
    """The part of a local model that must be loaded to answer."""


@dataclass(frozen=True)
class Embed(Request[Floats]):
    """One vector a text."""

    HEAD = "embed"
    texts: Sequence[str]


@dataclass(frozen=True)
class Score(Request[list[list[float]]]):
    """For each context, the summed log-probability of each of its continuations."""

    HEAD = "language"
    questions: Sequence[tuple[str, Sequence[str]]]


@dataclass(frozen=True)
class Classify(Request[Floats]):
    """The logits of a classification head, for each text or pair of texts. The tokenizer cuts what is too long."""

    HEAD = "classify"
    inputs: Sequence[tuple[str, str | None]]


class CutOff(str):
    """A reply that ended only because it reached the limit of tokens."""


@dataclass(frozen=True)
class Generate(Request[list[str]]):
    """A reply to each prompt: greedy, or with `top_p` a sample that depends only on the prompt and the seed."""

    HEAD = "language"
    prompts: Sequence[str]
    max_new_tokens: int
    chat: bool = False
    top_p: float | None = None
    seed: int = 0
    is_finished: Callable[[str], bool] | None = None
    temperature: float = 1
    top_k: int | None = None
    last_tokens: int | None = None
    """A prompt with more tokens than this loses its start."""
    stop_tokens: Sequence[int] = ()


@dataclass(frozen=True)
class Queries(Request[list[tuple[Any, bool]]]):
    """lm-eval's requests, each as its kind and its arguments. Each gets its reply, and whether it was shortened."""

    HEAD = "language"
    queries: Sequence[Sequence[Any]]
    seed: int = 0


@dataclass(frozen=True)
class Estimate:
    """The size of a request, known before any weights load or any money is spent."""

    tokens: int
    requests: int = 0
    cost: float | None = None
    disk: int = 0
    """The bytes that its job keeps."""
    scratch: int = 0
    """The bytes that its job needs besides, while it runs."""


class Ruler(Protocol):
    """Measures text for one model, without its weights."""

    @property
    def window(self) -> int: ...

    @property
    def labels(self) -> Sequence[str]: ...

    def fits(self, request: Request[Reply]) -> bool: ...

    def estimate(self, request: Request[Reply]) -> Estimate: ...


Watch = Callable[[int, str], AbstractContextManager[Advance]]
"""Opens a progress display, given the total and its unit."""
