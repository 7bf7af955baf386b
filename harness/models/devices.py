"""Choosing a device, and staying within its memory."""

import gc
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import torch

from harness.errors import HarnessError, InputError

T = TypeVar("T")


def choose_device(name: str) -> torch.device:
    """`auto` takes CUDA, MPS or the CPU, in that order. A device that is asked for but not there is an error."""
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    device = torch.device(next(kind for kind, count in counts.items() if count) if name == "auto" else name)
    if (device.index or 0) >= counts[device.type]:
        raise InputError(
            f"torch {torch.__version__} finds no device {name} here; check the driver, or use --device cpu"
        )
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    return device


def describe(device: torch.device) -> str:
    return f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or (
        isinstance(error, RuntimeError) and any(sign in str(error) for sign in ("out of memory", "allocate memory"))
    )


@dataclass
class Budget:
    """How many tokens one pass of the model may take."""

    tokens: int

    def attempt(self, step: Callable[[int], T]) -> T:
        """Call `step` with the budget, and halve the budget for good each time that memory runs out."""
        while True:
            try:
                return step(self.tokens)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            if self.tokens == 1:
                raise HarnessError("out of memory even for one text; use a larger device, or `dtype: bfloat16`")
            self.tokens //= 2
            gc.collect()
            torch.cuda.empty_cache()
