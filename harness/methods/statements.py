"""An item as a statement and its negation, in the wording of Dona (2023)."""

import re

from harness.methods.base import Texts
from harness.methods.languages import WORDING
from harness.types import Language

_FINAL_PUNCTUATION = re.compile(r"""[.!?…。！？]["'”’»)\]]*$""")  # noqa: RUF001


def sentence(text: str) -> str:
    text = text.strip()
    return text if _FINAL_PUNCTUATION.search(text) else f"{text}."


def clause(hypothesis: str, premise: str) -> str:
    """The hypothesis as it reads after "that". "I", acronyms and what the item shows to be names keep their capital."""
    hypothesis = sentence(hypothesis)
    first = re.match(r"[^\W\d_]+", hypothesis)
    if not first or first[0] == "I" or first[0][1:] != first[0][1:].lower() or re.match(r"[A-Z][.\d]", hypothesis):
        return hypothesis
    mid_sentence = re.compile(rf"[\w,;:] +{re.escape(first[0])}\b")
    is_name = first[0] not in ("A", "An", "The") and (mid_sentence.search(premise) or mid_sentence.search(hypothesis))
    return hypothesis if is_name else hypothesis[0].lower() + hypothesis[1:]


def conclusions(texts: Texts, language: Language) -> tuple[str, str]:
    """The hypothesis as what follows from the premise, or holds by itself, and the negation of that."""
    words, premise, hypothesis = WORDING[language], texts["premise"], texts["hypothesis"]
    claim = sentence(hypothesis) if words.keeps_capital else clause(hypothesis, premise)
    affirming, denying = words.follows if premise else words.holds
    return f"{affirming} {claim}", f"{denying} {claim}"


def statement_and_negation(texts: Texts, language: Language = "en") -> tuple[str, str]:
    opening = f"{sentence(texts['premise'])} " if texts["premise"] else ""
    statement, negation = conclusions(texts, language)
    return opening + statement, opening + negation
