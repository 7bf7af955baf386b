"""The values that pass between packages."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

SplitName = Literal["train", "dev", "test"]
Language = Literal["en", "nl"]
Label = bool | int | str
"""A boolean in verification, a name in classification and explanation, an index in choice."""

Tokens = tuple[int, ...]
Settings = dict[str, str | int]
"""What tells one candidate from another, such as its checkpoint and description."""


@dataclass(frozen=True, slots=True)
class Item:
    """What a method may see of one example. The label is not part of it."""

    id: str
    group: str
    texts: Mapping[str, str]
    choices: tuple[str, ...] = ()
    requests: tuple[Any, ...] = ()
    """Those of a task that writes its own, each as lm-eval's name for it and its arguments."""

    @property
    def content(self) -> str:
        """Equal for items that a model can't tell apart."""
        return json.dumps([*self.texts.values(), *self.choices, *self.requests])


@dataclass(frozen=True, slots=True)
class Example:
    """An item with its label, the slices that it belongs to, and any human explanations."""

    item: Item
    label: Label
    slices: Mapping[str, str] = field(default_factory=dict)
    explanations: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Answer:
    """A method's answer to one item."""

    prediction: Label | None
    score: float | None = None
    scores: tuple[float, ...] | None = None
    prediction_norm: int | None = None
    truncated: bool = False
    tied: bool = False
    reply: str | None = None
    """What the model wrote. It stays in the cache, for local pages."""
    values: dict[str, float] | None = None
    """Numbers for the kind's metrics, by name."""


@dataclass(frozen=True)
class Grants:
    """What the person running allows. A file can't grant it to itself."""

    hosts: Sequence[str] = ()
    code: bool = False


Advance = Callable[[int], None]


class Progress(Protocol):
    """Shows long work. The context gives a function to call with each amount done."""

    def __call__(self, title: str, total: int | None, unit: str) -> AbstractContextManager[Advance]: ...


def ignore(amount: int) -> None:
    """An `Advance` for work that nobody watches."""


@contextmanager
def no_progress(title: str, total: int | None, unit: str) -> Iterator[Advance]:
    yield ignore
