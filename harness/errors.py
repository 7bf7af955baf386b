"""Failures that are reported as a message. Any other exception is a bug and keeps its traceback."""

import difflib
import errno
import os
from collections.abc import Iterable, Iterator

MAKE_ROOM = "make room with `harness cache --prune`, or set HARNESS_CACHE to a larger disk"


class HarnessError(Exception):
    """The run failed: a download, a model or the machine."""

    exit_code = 1


class InputError(HarnessError):
    """A file or an option is wrong, and the message says how to fix it."""

    exit_code = 2


class IncompleteError(HarnessError):
    """Part of the work is done and kept. Running again continues it."""


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error and those behind it, which libraries wrap in their own."""
    while error:
        yield error
        error = error.__context__


def is_disk_full(error: BaseException) -> bool:
    return any(os.strerror(number) in str(cause) for cause in causes(error) for number in (errno.ENOSPC, errno.EDQUOT))


def suggest(word: str, known: Iterable[str]) -> str:
    """The fix for a word that is not among the known ones."""
    options = list(known)
    close = difflib.get_close_matches(word.lower(), options, n=1)
    if close:
        return f'use "{close[0]}"'
    return f"use one of: {', '.join(options[:30])}" if options else "there are none"


def quote(value: object) -> str:
    """A user's value, short enough for a message."""
    text = str(value)
    return f'"{text}"' if len(text) <= 80 else f'"{text[:77]}..."'


def first_line(error: BaseException) -> str:
    """A library's error, without the paragraphs that follow it."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
