"""What methods share: fitting an item into the model's window, and choosing between options."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic

from harness.errors import InputError
from harness.hashing import digest
from harness.models.requests import Reply, Request, Ruler
from harness.types import Answer, Exam, Item

Texts = Mapping[str, str]

_MAX_CHARACTERS_A_TOKEN = 32


@dataclass(frozen=True)
class Prepared(Generic[Reply]):
    """One request to the model, and how to read from its reply the answers of each variant to each item."""

    request: Request[Reply]
    read: Callable[[Reply], list[list[Answer]]]
    shortened: Sequence[bool] = ()


def fit(exam: Exam, item: Item, request: Callable[[Texts], Request[Any]], ruler: Ruler) -> tuple[Texts, bool]:
    """The item's texts, shortened until its request fits the window, and whether they had to be.

    Only a text that is too long is cut, never the prompt around it or an option. A choice's context keeps its end,
    where the options continue it; other texts keep their start.
    """
    if ruler.fits(request(item.texts)):
        return item.texts, False

    def cut(length: int) -> Texts:
        return {role: _shorten(text, length, keep_end=role == "context") for role, text in item.texts.items()}

    low, high = 0, min(max(map(len, item.texts.values())), ruler.window * _MAX_CHARACTERS_A_TOKEN)
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if ruler.fits(request(cut(middle))) else (low, middle - 1)
    if low == 0:
        raise InputError(
            f"task {exam.task}, item {item.id}: the prompt, shots, options and new tokens leave no room for the item "
            f"in the model's window of {ruler.window:,} tokens; ask for fewer or shorter ones"
        )
    return cut(low), True


def _shorten(text: str, length: int, keep_end: bool) -> str:
    if len(text) <= length:
        return text
    if keep_end:
        return text[-length:].split(None, 1)[-1]
    return text[:length].rsplit(None, 1)[0]


def without_thoughts(reply: str) -> str:
    """Reasoning models open with their thoughts. A reply that is cut off within them says nothing."""
    return reply.partition("</think>")[2] if reply.lstrip().startswith("<think>") else reply


def choose(item: Item, options: Sequence[str], scores: Sequence[float]) -> tuple[int, bool]:
    """The best option, and whether it was tied. A tie goes by a hash, so that no position or label is favoured."""
    top = max(scores)
    best = [index for index, score in enumerate(scores) if score == top]
    return min(best, key=lambda index: (digest(item.id, options[index]), digest(item.id, index))), len(best) > 1
