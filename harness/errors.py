"""Failures that are reported as a message. Any other exception is a bug and keeps its traceback."""

import difflib
import errno
import os
import re
from collections.abc import Iterable, Iterator

MAKE_ROOM = "make room with `harness cache --prune`, or set HARNESS_CACHE to a larger disk"

# The scheme of a URL that was taken for a path has one slash.
_URL = re.compile(r"""\w\w:/\S*[^\s.,;:)\]}"']""")
# A password that is not escaped may hold a slash, so whatever follows a colon and is no port counts as one.
_LOGIN = re.compile(r"(:/+)(?:[^/?#]*@|[^/:\[]*:(?!\d+[/?#]).*?@)")
_SECRET_VARIABLES = ("_KEY", "_TOKEN", "_SECRET", "_PASSWORD")
_SHORTEST_SECRET = 8


class HarnessError(Exception):
    """The run failed: a download, a model or the machine."""

    exit_code = 1

    def __str__(self) -> str:
        """Messages end up in logs, and quote both users' files and libraries' errors."""
        message = super().__str__()
        for name, value in os.environ.items():
            if name.endswith(_SECRET_VARIABLES) and len(value.strip()) >= _SHORTEST_SECRET:
                message = message.replace(value.strip(), f"[{name}]")
        return without_secrets(message)


class InputError(HarnessError):
    """A file or an option is wrong, and the message says how to fix it."""

    exit_code = 2


class IncompleteError(HarnessError):
    """Part of the work is done and kept. Running again continues it."""


def public_url(url: str) -> str:
    """The URL without its login, parameters, query and fragment, any of which may grant access."""
    rest = _LOGIN.sub(r"\1", url, count=1)
    if rest != url and "@" in rest:
        # A password may hold any character, so there is no telling at which @ it ends.
        return f"{url.partition(':')[0]}://…"
    return re.split(r"[;?#]", rest)[0]


def without_secrets(text: str) -> str:
    """The text with each URL in it made public."""
    return _URL.sub(lambda url: public_url(url[0]), text)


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
    text = without_secrets(str(value))
    return f'"{text}"' if len(text) <= 80 else f'"{text[:77]}..."'


def first_line(error: BaseException) -> str:
    """A library's error, without the paragraphs that follow it."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
