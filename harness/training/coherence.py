"""Reading a score from 1 to 10 out of a model's reply, in Dutch or English."""

import re

_WORDS = dict(
    zip(["één", "twee", "drie", "vier", "vijf", "zes", "zeven", "acht", "negen", "tien"], range(1, 11), strict=True)
)
_NUMBER = (
    rf"(?<![\w.,/-])(\d+(?:[.,]\d+)?|{'|'.join(_WORDS)})(?![.,]?\d|\w| (?:zin|alinea|paragra|woord|regel|sentence))"
)
_OUT_OF = r"\s*(?:/|van de|van|op de|op|uit de|uit|out of)\s*"
_SCALE = re.compile(
    r"(?:(?:op een schaal |on a scale )?(?:van|tussen|from|between|of) (?:de )?)?(?<![\d.,])(?:[01]|één|een)"
    r"(?: ?\([^()]{0,40}\))?\s*(?:tot en met|tot|t/m|en|to|and|[-–])\s*(?:de )?(?:10|tien)\b(?: ?\([^()]{0,40}\))?"
    r"|\b(?:1|10)\s*(?:=|staat voor|betekent|is (?:de|het)\b)[^,.;)\n]{0,60}|schaal van (?:10|tien)\b"
)
_NO_SCORE = re.compile(rf"{_OUT_OF}(?!(?:10|tien)\b)\d|\s*(?:[-–]|of|à|tot|or|to)\s*\d|\s*%")
_WAYS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"(?:score|cijfer|beoordeling|rating|coherentie|samenhang)\b"
        r"(?:[^.\n]{0,80}?(?:\b(?:is|een|van|op|bedraagt|wordt|zijn|of)\b|[:=]))?[ \t:=\"'<\[(,]*(?:dus |daarom )?"
        rf"(?:\s*\n\s*(?!\d+[.)] +\w))?{_NUMBER}",
        rf"{_NUMBER}(?={_OUT_OF}(?:10|tien)\b)",
        rf"\bgeef\b[^.\n]{{0,60}}?\been {_NUMBER}",
        rf"^[ \t\"'(\[:]*{_NUMBER}(?=[ \t.!\"')\]]*$)",
    )
]
_MAX_CHARACTERS = 20_000


def read_score(reply: str) -> float | None:
    """The reply's last verdict. None if it gives none, a range, or one on another scale."""
    text = re.sub(r"[ \t]+", " ", re.sub(r"[*_#`]", "", reply[-_MAX_CHARACTERS:].casefold()))
    text = _SCALE.sub(" ", re.sub(r"\s*\n\s*", "\n", text))
    *stated, alone = (list(way.finditer(text)) for way in _WAYS)
    last = max((match for matches in stated for match in matches), key=re.Match.end, default=None)
    if not last and len({match[1] for match in alone}) == 1:
        last = alone[0]
    if not last or _NO_SCORE.match(text, last.end()):
        return None
    score = _WORDS.get(last[1]) or float(last[1].replace(",", "."))
    return score if 1 <= score <= 10 else None
