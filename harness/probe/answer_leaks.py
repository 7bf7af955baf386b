"""Taking the closing words that give the answer away off an explanation."""

import re

_SENTENCE_START = re.compile(r"\n|(?<=[.!?])\s+(?=[^\W\d_]{2})")
_ANSWER = re.compile(r"\bans(wer)?\b", re.IGNORECASE)
_LEAD_IN = re.compile(r"^\W*(so|thus|therefore)\b", re.IGNORECASE)
_VERDICT = re.compile(r"\b(option|choice|correct|hence|imo)\b", re.IGNORECASE)


def without_answer(explanation: str, label: str) -> str:
    """Drop each closing sentence that announces an answer, names the label as the right one, or is only its option."""
    named = re.compile(rf"(?<!\w){re.escape(label)}(?!\w)", re.IGNORECASE)
    is_option = re.compile(rf"\W*{re.escape(label)}[.)] ")
    starts = [0, *(found.end() for found in _SENTENCE_START.finditer(explanation))]
    end = len(explanation)
    for start in reversed(starts):
        last = explanation[start:end]
        is_bare = not re.search(r"\w", named.sub("", _LEAD_IN.sub("", last))) or is_option.match(last)
        if not (is_bare or _ANSWER.search(last) or (named.search(last) and _VERDICT.search(last))):
            break
        end = start
    return explanation[:end].strip()
