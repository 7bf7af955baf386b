"""Reading an answer from how a reply opens, after a lead-in such as "The answer is"."""

import re
from collections.abc import Mapping

from harness.types import Label

_LEAD_IN = re.compile(
    r"^\W*(?:(?:the\s+)?(?:correct\s+|right\s+|final\s+)?(?:answer|label|option)(?:\s+is\b|\s*:)\W*)?", re.IGNORECASE
)


def opening_of(reply: str) -> str:
    return _LEAD_IN.sub("", reply).partition("\n")[0].strip()


def read_words(reply: str, options: Mapping[Label, str]) -> Label | None:
    meanings = {words.rstrip(".") or words: label for label, words in options.items()}
    whole = opens_with(reply, meanings)
    return opens_with(opening_of(reply), meanings) if whole is None else whole


def opens_with(text: str, meanings: Mapping[str, Label]) -> Label | None:
    """The longest wording that the text opens with, unless it goes on to offer another, as in "yes or no"."""
    wordings = sorted(meanings, key=len, reverse=True)
    either = "|".join(map(re.escape, wordings))
    for wording in wordings:
        if found := re.match(rf"{re.escape(wording)}(?!-?\w|[.,]\d)", text, re.IGNORECASE):
            hedges = re.match(rf"\s*(?:/|,? ?or|and)\s*(?:{either})(?!\w)", text[found.end() :], re.IGNORECASE)
            return None if hedges else meanings[wording]
    return None
