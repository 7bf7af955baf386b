"""Gathering what is wrong with a file, so that all of it is reported at once."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar

from harness.errors import InputError

T = TypeVar("T")

_SHOWN_OF_A_KIND = 10


class FollowingFault(InputError):
    """A fault that follows from one which is already gathered."""


class Faults:
    def __init__(self) -> None:
        self._shown: dict[str, list[str]] = {}
        self._counts = Counter[str]()

    def __bool__(self) -> bool:
        return bool(self._counts)

    def add(self, fault: InputError) -> None:
        """Faults are of a kind if they differ only in numbers and quoted values."""
        if not isinstance(fault, FollowingFault):
            kind = re.sub(r'"[^"]*"|\d+|\(.*\)', "", str(fault)).partition(";")[0]
            shown = self._shown.setdefault(kind, [])
            self._counts[kind] += str(fault) not in shown
            if len(shown) < _SHOWN_OF_A_KIND and str(fault) not in shown:
                shown.append(str(fault))

    def attempt(self, function: Callable[..., T], *arguments: Any) -> T | None:
        """What the function gives, or None if it finds a fault."""
        try:
            return function(*arguments)
        except InputError as fault:
            self.add(fault)
            return None

    def raise_any(self) -> None:
        lines = []
        for kind, shown in self._shown.items():
            more = self._counts[kind] - len(shown)
            lines += shown
            if more:
                lines.append(f"... and {more:,} more like that")
        if lines:
            raise InputError("\n".join(lines))
