"""glibc's allocator and Python's collector, which are tuned only in processes that harness started."""

import contextlib
import ctypes
import gc
import platform
from collections.abc import Iterator
from functools import cache

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
"""The numbers of `mallopt`'s settings."""
_KEEP = {_MMAP_MAX: 0, _TRIM_THRESHOLD: -1}
_USUAL = {_MMAP_MAX: 65536, _MMAP_THRESHOLD: 2**25, _TRIM_THRESHOLD: 2**26}
"""The thresholds that glibc reaches by itself in a process that has used large blocks."""

_is_own_process = False


def own_process() -> None:
    """Say that this process runs harness and nothing of a user's."""
    global _is_own_process
    _is_own_process = True


@cache
def freeze_libraries() -> None:
    """Each change of model collects garbage, which would go through all of the libraries' objects again.

    What exists at the first call is never collected, so that must come before any weights are loaded.
    """
    if _is_own_process:
        gc.freeze()


def _can_tune() -> bool:
    return _is_own_process and platform.libc_ver()[0] == "glibc"


def return_freed_memory() -> None:
    """Python's small objects never reuse what glibc has kept of a large job's tokens and buffers."""
    if _can_tune():
        ctypes.CDLL(None).malloc_trim(0)


@contextlib.contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """Training frees and takes the same large buffers in each step, and each fresh page of them costs a fault."""
    if not _can_tune():
        yield
        return
    libc = ctypes.CDLL(None)
    for setting, value in _KEEP.items():
        libc.mallopt(setting, value)
    try:
        yield
    finally:
        for setting, value in _USUAL.items():
            libc.mallopt(setting, value)
        return_freed_memory()
