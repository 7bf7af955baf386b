"""A completion task's `extract` rule: the part of a reply that is its answer, and how that part scores."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

from harness.kinds import squad
from harness.kinds.markup import without_thoughts

_LEAD_IN = re.compile(
    r"\A[\s*#]*+(?:(?:the |het )?(?:correct |final |juiste )?(?:answer|antwoord)(?: is\b\**+:?|\**+:)[\s*]*+)",
    re.IGNORECASE,
)
_MARKED = re.compile(r"<answer>([^<]*+)</answer>|\\boxed\{((?:[^{}]|\{[^{}]{0,200}\}){1,200})\}", re.IGNORECASE)
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(-?\d+)\}\{(\d+)\}")
_THIN_SPACE = re.compile(r"(?<=\d)(?:[\u00a0\u2009\u202f]|\\,)(?=\d{3}(?!\d))")
_QUOTES = str.maketrans("“”„‘’", '"""\'\'')
_THOUSANDS = {"en": ",", "nl": "."}
_DECIMAL_POINTS = {"en": ".", "nl": ",."}


def extract(reply: str, rule: str, language: str = "en") -> str | None:
    """The answer by `first-line`, `last-number` or a pattern, or None if the reply has none.

    The first two look only within the last `\\boxed{}` or `<answer>`, if there is one. A pattern gives its first
    match: the first group that took part in it, or else all of it.
    """
    said = without_thoughts(reply)
    if rule not in ("first-line", "last-number"):
        found = re.search(rule, said)
        if not found:
            return None
        return next((group for group in found.groups() if group is not None), found[0]).strip() or None
    if marked := _MARKED.findall(said):
        said = re.sub(r"\\text(?:bf)?\{([^{}]*+)\}", r"\1", "".join(marked[-1]))
    if rule == "last-number":
        return _last_number(said, language)
    return _LEAD_IN.sub("", said).strip().partition("\n")[0].strip() or None


def grade(extracted: str | None, answers: Sequence[str], rule: str, language: str = "en") -> tuple[float, float]:
    """The exact match and F1 of what `extract` gave."""
    if extracted is None:
        return 0.0, 0.0
    if rule == "last-number":
        is_right = extracted in (extract(answer, rule, language) for answer in answers)
        return float(is_right), float(is_right)
    prediction, *expected = (unicodedata.normalize("NFC", text).translate(_QUOTES) for text in (extracted, *answers))
    expected = [answer for answer in expected if not _only_looks_equal(prediction, answer, language)]
    if not expected:
        return 0.0, 0.0
    return squad.exact_match(prediction, expected), squad.f1(prediction, expected)


def _only_looks_equal(prediction: str, answer: str, language: str) -> bool:
    """SQuAD's rule drops punctuation and articles, which are all that tells -1.5 from 15, C++ from C, or A from The."""
    if not squad.exact_match(prediction, [answer]):
        return False
    if squad.exact_match("", [answer]):
        return prediction.casefold().strip(" .()") != answer.casefold().strip(" .()")
    marks = [(_last_number(text, language), re.findall(r"(?<=\w)[+#]+", text)) for text in (prediction, answer)]
    return marks[0] != marks[1]


def _last_number(text: str, language: str) -> str | None:
    """The last number, written so that equal numbers are equal texts. Exponents and the 2 of "H2O" are not numbers."""
    thousands, points = _THOUSANDS[language], _DECIMAL_POINTS[language]
    text = _THIN_SPACE.sub("", _LATEX_FRACTION.sub(r"\1/\2", text)).replace("{,}", ",").replace("\\$", "$")
    numbers = re.findall(
        rf"(?<![A-Za-z\d^])(?<!\^\{{)((?<!\))[-−][$€£]?)?(?=\.?\d)"
        rf"([1-9]\d{{0,2}}(?:[{thousands}]\d{{3}}(?!\d))++|\d++|(?<!\.))(?:[{points}](\d++))?(?:/([1-9]\d{{0,8}})(?!\d))?",
        text,
    )
    numbers = [number for number in numbers if number[1] or number[2]]
    if not numbers:
        return None
    sign, whole, decimals, divisor = numbers[-1]
    value = Decimal(f"{whole.replace(thousands, '')}.{decimals}0")
    if divisor:
        value /= int(divisor)
    digits = f"{value:f}"
    if "." in digits:
        digits = digits.rstrip("0").rstrip(".")
    return f"-{digits}" if sign and value else digits
