"""Choosing a device, and staying within its memory."""

import gc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from harness.errors import HarnessError, InputError

T = TypeVar("T")

_CPU_BUDGET = 1024, 256
_MAX_GPU_TOKENS = 32768
_SIZES = ("num_hidden_layers", "hidden_size", "vocab_size")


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


def all_devices(names: list[str]) -> list[str]:
    """`auto` and `cuda` stand for every GPU."""
    is_any_gpu = [choose_device(name).type for name in names] == ["cuda"] and ":" not in names[0]
    return [f"cuda:{number}" for number in range(torch.cuda.device_count())] if is_any_gpu else names


def describe(device: torch.device) -> str:
    return f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type


def free_memory(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def on_device(values: Any, device: torch.device) -> torch.Tensor:
    """Without waiting for the work that a GPU still has to do."""
    return torch.as_tensor(values).to(device, non_blocking=device.type == "cuda")


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or (
        isinstance(error, RuntimeError) and any(sign in str(error) for sign in ("out of memory", "allocate memory"))
    )


@dataclass
class Budget:
    """How many tokens one pass of the model may take."""

    tokens: int
    stretch: int = 256
    """The most of them in one row, where prefixes are shared."""

    @classmethod
    def of(cls, model: Any) -> "Budget":
        """On a GPU, as many as half of the free memory holds, even if the logits of all of them are read."""
        if model.device.type != "cuda":
            return cls(*_CPU_BUDGET) if model.device.type == "cpu" else cls(4096)
        config = model.config.get_text_config()
        layers, width, vocabulary = (getattr(config, name, 0) for name in _SIZES)
        token_bytes = 4 * (3 * vocabulary + (6 * layers + 32) * width) or 2**20
        return cls(max(1, min(free_memory(model.device) // 2 // token_bytes, _MAX_GPU_TOKENS)))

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
