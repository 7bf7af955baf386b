"""The model elaborates on the premise, and the wrapped method judges the item with that elaboration (Dona 2023).

An item without a premise has its statement and its negation elaborated separately for `similarity`, and its hypothesis
for `likelihood`.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from harness.errors import InputError
from harness.methods.base import Texts, fit, without_thoughts
from harness.methods.statements import clause, sentence, statement_and_negation
from harness.models.requests import Generate, Ruler
from harness.specs.methods import Imagination
from harness.types import Exam, Item

_ROLES = ("elaboration", "negation_elaboration")
_SENTENCE_END = re.compile(
    r"""(?<!\bMr)(?<!\bMs)(?<!\bDr)(?<!\bSt)(?<!\bMrs)(?<!\bvs)(?<!\b[A-Z])(?<!\.[a-z])[.!?]+["'”’)\]]*(?=\s)"""
)


def _scenario(text: str, elaboration: str = "") -> str:
    return f"Imagine the scenario '{sentence(text)}' {elaboration}".rstrip()


def scenes(texts: Texts, method: str) -> Sequence[str]:
    """What is elaborated for an item."""
    if texts["premise"]:
        return [texts["premise"]]
    return statement_and_negation(texts) if method == "similarity" else [texts["hypothesis"]]


def _sentence_ends(text: str) -> list[int]:
    ends = [0]
    for end in _SENTENCE_END.finditer(text):
        if re.search(r"[^\W\d_]", text[ends[-1] : end.start()]):
            ends.append(end.end())
    return ends[1:]


def _has_sentences(count: int, text: str) -> bool:
    return len(_sentence_ends(text)) >= count


def first_sentences(text: str, count: int | None) -> str:
    ends = _sentence_ends(text)
    return " ".join(text[: ends[count - 1] if count and len(ends) >= count else None].split())


def elaboration_request(
    settings: Imagination, task: str, subjects: Sequence[str], sentences: int | None, ruler: Ruler, seed: int
) -> Generate:
    def request(texts: Texts) -> Generate:
        return Generate([_scenario(texts["premise"])], settings.max_new_tokens)

    if not ruler.fits(request({"premise": "A"})):
        raise InputError(f"more new tokens are asked for than the window of {ruler.window:,} holds; ask for fewer")
    exam = Exam(task, "verification", ())
    fitted = [fit(exam, Item(text[:30], "", {"premise": text}), request, ruler)[0] for text in subjects]
    return Generate(
        [request(texts).prompts[0] for texts in fitted],
        settings.max_new_tokens,
        top_p=settings.top_p,
        seed=seed,
        is_finished=partial(_has_sentences, sentences) if sentences else None,
    )


def elaborated(item: Item, method: str, elaborations: Mapping[str, str], sentences: int | None) -> Item:
    """The item with its elaborations as further texts."""
    cut = (first_sentences(without_thoughts(elaborations[scene]), sentences) for scene in scenes(item.texts, method))
    return replace(item, texts={**item.texts, **dict(zip(_ROLES, cut, strict=False))})


def lacks_elaboration(item: Item) -> bool:
    return any(item.texts.get(role) == "" for role in _ROLES)


def imagined_statements(texts: Texts) -> tuple[str, str]:
    if not texts["premise"]:
        statement, negation = statement_and_negation(texts)
        return _scenario(statement, texts["elaboration"]), _scenario(negation, texts["negation_elaboration"])
    scene, claim = _scenario(texts["premise"], texts["elaboration"]), clause(texts["hypothesis"], texts["premise"])
    return f"{scene} It follows that {claim}", f"{scene} It does not follow that {claim}"


def imagined_item(texts: Texts) -> Texts:
    scene = _scenario(texts["premise"] or texts["hypothesis"], texts["elaboration"])
    return {"premise": scene, "hypothesis": texts["hypothesis"]}
