"""The cap on what a run may spend."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from harness.errors import IncompleteError


class CapReached(IncompleteError):
    pass


class Spending:
    """Before a request is sent, the most that it can cost is set aside. So requests in flight can't pass the cap."""

    def __init__(self, cap: float | None) -> None:
        self.cap = cap
        self.spent = 0.0
        self._reserved: list[float] = []
        self._changed = threading.Condition()

    @contextmanager
    def reserve(self, most: float) -> Iterator[Callable[[float], None]]:
        """The context gives a function to call with what the request did cost."""
        with self._changed:
            while self.cap is not None and self.spent + sum(self._reserved) + most > self.cap:
                if not self._reserved:
                    raise CapReached(
                        f"stopped at ${self.spent:.4f}: the next request can cost ${most:.4f}, which could pass "
                        f"--max-cost {self.cap:g}. The replies so far are kept; run again"
                        f"{' with a higher cap' if most > self.cap else ''} to continue."
                    )
                self._changed.wait()
            self._reserved.append(most)
        try:
            yield self._pay
        finally:
            with self._changed:
                self._reserved.remove(most)
                self._changed.notify_all()

    def _pay(self, cost: float) -> None:
        with self._changed:
            self.spent += cost
