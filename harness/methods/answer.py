"""Ask the model, and read yes or no, a label or an option from its reply. A reply that gives none is wrong."""

import re
from collections.abc import Mapping
from functools import partial

from harness.methods.base import Prepared, Texts, fit, without_thoughts
from harness.methods.prompts import letter, prompter
from harness.models.requests import Generate, Ruler
from harness.specs.methods import Ask
from harness.types import Answer, Exam, Example, Item, Label

_LEAD_IN = re.compile(
    r"^\W*(?:(?:the\s+)?(?:correct\s+|right\s+|final\s+)?(?:answer|label|option)(?:\s+is\b|\s*:)\W*)?", re.IGNORECASE
)
_TRUTH: dict[str, Label] = {"yes": True, "true": True, "no": False, "false": False}


def prepare(method: Ask, exam: Exam, ruler: Ruler, seed: int) -> Prepared[list[str]]:
    words = dict(zip(exam.labels, method.words_for(exam.labels), strict=True))

    def solution(example: Example) -> str:
        if exam.kind == "verification":
            return "Yes" if example.label else "No"
        return letter(int(example.label)) if exam.kind == "choice" else words[str(example.label)]

    prompt = prompter(method, exam, seed, solution)

    def request(item: Item, texts: Texts) -> Generate:
        return Generate([prompt(item, texts)], method.max_new_tokens, chat=True)

    fitted = [(item, *fit(exam, item, partial(request, item), ruler)) for item in exam.items]

    def read(replies: list[str]) -> list[list[Answer]]:
        return [
            [
                Answer(parse(reply, exam, item, words), truncated=truncated, reply=reply)
                for (item, _, truncated), reply in zip(fitted, replies, strict=True)
            ]
        ]

    prompts = [prompt(item, texts) for item, texts, _ in fitted]
    return Prepared(Generate(prompts, method.max_new_tokens, chat=True, seed=seed), read, [cut for *_, cut in fitted])


def parse(reply: str, exam: Exam, item: Item, wordings: Mapping[str, str]) -> Label | None:
    """Only how the reply opens counts, after a lead-in such as "The answer is"."""
    reply = without_thoughts(reply).strip()
    opening = _LEAD_IN.sub("", reply).partition("\n")[0].strip()
    if exam.kind == "verification":
        if re.match(r"(?i)no (one|idea|way to|information|answer)\b", opening):
            return None
        return _opens_with(opening, _TRUTH)
    if exam.kind == "classification":
        names: dict[str, Label] = {words.rstrip(".") or words: label for label, words in wordings.items()}
        return _opens_with(reply, names) or _opens_with(opening, names)
    letters = {letter(index): index for index in range(len(item.choices))}
    lone = re.match(r"(?:(?i:option)\s+)?([A-Za-z]{1,2})\s*(?:$|[.):*,])(?!\w)", opening)
    if lone and lone[1].upper() in letters:
        return letters[lone[1].upper()]
    choices: dict[str, Label] = {choice.rstrip(".") or choice: index for index, choice in enumerate(item.choices)}
    whole = _opens_with(reply, choices)
    return _opens_with(opening, choices) if whole is None else whole


def _opens_with(text: str, meanings: Mapping[str, Label]) -> Label | None:
    """The longest wording that the text opens with, unless it goes on to offer another, as in "yes or no"."""
    wordings = sorted(meanings, key=len, reverse=True)
    either = "|".join(map(re.escape, wordings))
    for wording in wordings:
        if found := re.match(rf"{re.escape(wording)}(?!-?\w|[.,]\d)", text, re.IGNORECASE):
            hedges = re.match(rf"\s*(?:/|,? ?or|and)\s*(?:{either})(?!\w)", text[found.end() :], re.IGNORECASE)
            return None if hedges else meanings[wording]
    return None
