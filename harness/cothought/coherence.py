"""Reading a score from 1 to 10 out of a model's reply, in Dutch or English."""

import re

_WORDS = ["één", "twee", "drie", "vier", "vijf", "zes", "zeven", "acht", "negen", "tien"]
_DIGITS = rf"(?:\d+(?:[.,]\d+)?|{'|'.join(_WORDS)})"
_NUMBER = rf"(?<![\w.,/-])({_DIGITS})(?![.,]?\d|\w| (?:zin|alinea|paragra|woord|regel|sentence))"
_OUT_OF = re.compile(rf"\b({_DIGITS})(?: punten)? ?(?:/|van de|van|op de|op|uit de|uit|out of) ?(\d+|tien)\b")
_QUOTED = re.compile(rf"[\"'“”‘’„\[]{{1,4}}({_DIGITS}(?:/\d+)?)[\"'“”‘’\]]+")
_SCALE = re.compile(
    r"(?:(?:op een schaal |on a scale )?(?:van|tussen|from|between|of) (?:de )?)?(?<![\d.,])(?:[01]|één|een)"
    r"(?: ?\([^()]{0,40}\))?\s*(?:tot en met|tot|t/m|en|to|and|[-–])\s*(?:de )?(?:10|tien)\b(?: ?\([^()]{0,40}\))?"
    r"|\b(?:1|10)\s*(?:=|staat voor|betekent|is (?:de|het)\b)[^,.;)\n]{0,60}|schaal van (?:10|tien)\b"
)
_NO_SCORE = re.compile(r"/(?!(?:10|tien)\b)| ?(?:[-–]|of|à|tot|or|to) ?\d+\b(?! (?:zin|alinea|regel))| ?%")
_SCORE = r"(?:score|cijfer|beoordeling|rating)\b"
_GAP = r"[ \"'<\[(]*(?:dus |daarom )?(?:een )?(?:\n(?!\d+[.)] \w))?"
_VERDICTS = [
    re.compile(rf"(?:{_SCORE}|coherentie|samenhang)[ ()]*(?:is ?)?[:=]{_GAP}{_NUMBER}"),
    re.compile(rf"{_SCORE}(?: (?:is|bedraagt|wordt|van|of))?{_GAP}{_NUMBER}"),
]
"""The plain ways of giving the score, the plainest first. Where a reply uses one twice, its last word counts."""
_HINTS = [
    re.compile(rf"{_NUMBER}(?=/)"),
    re.compile(rf"(?:{_SCORE}|\bgeef\b)[^.\n]{{0,80}}?(?:\b(?:is|een|op|bedraagt|wordt|zijn|be)\b|:){_GAP}{_NUMBER}"),
    re.compile(rf"\b(?:rate|give)\b[^.\n]{{0,80}}?\b(?:it|text|as|an?) {_NUMBER}"),
    re.compile(rf"\b(?:dus|maar|daarom) een {_NUMBER}(?=[.!]|$)"),
    re.compile(rf"\A(?!1\.){_NUMBER}(?=\. )"),
    re.compile(rf"^[ \"'(\[:]*{_NUMBER}(?=[ .!\"')\]]*$)", re.MULTILINE),
]
"""Looser ways, which count only if all their matches agree."""
_MAX_CHARACTERS = 20_000


def read_score(reply: str) -> float | None:
    """None if the reply gives no score, several, a range, or one on another scale."""
    text = re.sub(r"[^\S\n]+", " ", re.sub(r"[*_#`|]", "", reply[-_MAX_CHARACTERS:].casefold()))
    text = _QUOTED.sub(r"\1", text)
    text = _OUT_OF.sub(r"\1/\2", _SCALE.sub("", re.sub(r" ?\n\s*", "\n", text)).replace("  ", " "))
    for way in (*_VERDICTS, *_HINTS):
        if scores := [_value(match) for match in way.finditer(text)]:
            return scores[-1] if way in _VERDICTS or len(set(scores)) == 1 else None
    return None


def _value(match: re.Match[str]) -> float | None:
    score = _WORDS.index(match[1]) + 1 if match[1] in _WORDS else float(match[1].replace(",", "."))
    return score if 1 <= score <= 10 and not _NO_SCORE.match(match.string, match.end()) else None
