"""An item as a statement and its negation, in the wording of Dona (2023)."""

import re

from harness.methods.base import Texts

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


def statement_and_negation(texts: Texts) -> tuple[str, str]:
    premise = texts["premise"]
    claim = clause(texts["hypothesis"], premise)
    if not premise:
        return f"It is straightforward that {claim}", f"It is not straightforward that {claim}"
    return f"{sentence(premise)} It follows that {claim}", f"{sentence(premise)} It does not follow that {claim}"
