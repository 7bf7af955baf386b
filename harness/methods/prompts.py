"""Prompts from a template, with solved examples before them."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import zip_longest

from harness.errors import InputError
from harness.hashing import digest
from harness.methods.base import Texts
from harness.specs.methods import Prompted
from harness.specs.templates import TemplateFault, template
from harness.types import Exam, Example, Item


def letter(index: int) -> str:
    return (letter(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def _in_turns(solved: Sequence[Example], seed: int) -> list[Example]:
    """A seeded order in which the labels take turns, so that any first few are as balanced as can be."""
    by_label: dict[object, list[Example]] = {}
    for example in sorted(solved, key=lambda example: digest(seed, example.item.id)):
        by_label.setdefault(example.label, []).append(example)
    return [example for turn in zip_longest(*by_label.values()) for example in turn if example]


def prompter(
    method: Prompted, exam: Exam, seed: int, solution: Callable[[Example], str]
) -> Callable[[Item, Texts], str]:
    """A function from an item to its prompt. All items get the same shots, but none gets one of its own group."""
    compiled = template(method.template_for(exam.kind))
    candidates = _in_turns(exam.solved, seed) if method.shots else []

    labels = ", ".join(method.words_for(exam.labels))

    def question(item: Item, texts: Texts) -> str:
        lettered = "\n".join(f"{letter(index)}. {choice}" for index, choice in enumerate(item.choices))
        try:
            return compiled.text({**texts, "options": lettered or labels})
        except TemplateFault as fault:
            raise InputError(f"method.template, on item {item.id} of task {exam.task}: {fault}") from None

    @cache
    def shots(without: str | None) -> str:
        chosen = [example for example in candidates if example.item.group != without][: method.shots]
        if len(chosen) < method.shots:
            raise InputError(
                f"method.shots: task {exam.task} has only {len(chosen)} solved examples outside an item's own group; "
                "ask for fewer"
            )
        chosen.sort(key=lambda example: digest(seed, "order", example.item.id))
        return "".join(join(question(e.item, e.item.texts), solution(e)) + "\n\n" for e in chosen)

    usual_groups = {example.item.group for example in candidates[: method.shots]}
    return lambda item, texts: shots(item.group if item.group in usual_groups else None) + question(item, texts)


def separator(prompt: str) -> str:
    """One space before an option, unless the prompt is empty or already ends in white space."""
    return " " if prompt[-1:].strip() else ""


def join(prompt: str, option: str) -> str:
    return prompt + separator(prompt) + option
