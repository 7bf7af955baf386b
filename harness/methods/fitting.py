"""Fitting an item into the model's window."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from harness.backends.requests import Request, TokenCounter
from harness.errors import InputError
from harness.methods.base import Exam, Texts
from harness.types import Item

R = TypeVar("R", bound=Request[Any])

_MAX_CHARACTERS_A_TOKEN = 32


def fit(exam: Exam, item: Item, request: Callable[[Texts], R], counter: TokenCounter) -> tuple[R, bool]:
    """The item's request, with its texts shortened until it fits the window, and whether they had to be.

    Only a text that is too long is cut, never the prompt around it, an option or a suffix. A context keeps its end,
    where the options continue it; other texts keep their start.
    """
    if counter.fits(whole := request(item.texts)):
        return whole, False

    def cut(length: int) -> Texts:
        return {
            role: text if role == "suffix" else _shorten(text, length, keep_end=role == "context")
            for role, text in item.texts.items()
        }

    low, high = 0, min(max(map(len, item.texts.values())), counter.window * _MAX_CHARACTERS_A_TOKEN)
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if counter.fits(request(cut(middle))) else (low, middle - 1)
    if low == 0:
        raise InputError(
            f"task {exam.task}, item {item.id}: the prompt, shots, options and new tokens leave no room for the item "
            f"in the model's window of {counter.window:,} tokens; ask for fewer or shorter ones"
        )
    return request(cut(low)), True


def _shorten(text: str, length: int, keep_end: bool) -> str:
    if len(text) <= length:
        return text
    if keep_end:
        return text[-length:].split(None, 1)[-1]
    return text[:length].rsplit(None, 1)[0]


def fit_all(exam: Exam, request: Callable[[Item, Texts], R], counter: TokenCounter) -> tuple[list[R], list[bool]]:
    """Each item's request, and whether the item had to be shortened for it."""
    fitted = [fit(exam, item, partial(request, item), counter) for item in exam.items]
    return [own for own, _ in fitted], [is_cut for _, is_cut in fitted]
