"""Prompts from a template, with solved examples before them."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from itertools import zip_longest
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from harness.errors import InputError, quote, suggest
from harness.hashing import digest
from harness.kinds.base import KINDS, Task
from harness.methods.base import Exam, Texts, Worded
from harness.specs.base import KeyFault
from harness.specs.templates import TemplateFault, TemplateText, template
from harness.types import Example, Item, Language

_WRITTEN_OUT = ("verification", "classification", "choice")
"""One template for all kinds is stored and hashed under these names."""


def _for_every_kind(value: Any) -> Any:
    return dict.fromkeys(_WRITTEN_OUT, value) if isinstance(value, str) else value


def _of_kinds(templates: dict[str, str]) -> dict[str, str]:
    for name in templates:
        if name not in KINDS:
            raise KeyFault([name], f"there is no kind {quote(name)}; {suggest(name, KINDS.names)}")
    return templates


class Prompted(Worded):
    """A method that puts the item into a prompt, after solved examples if it has `shots`."""

    template: Annotated[dict[str, TemplateText], BeforeValidator(_for_every_kind), AfterValidator(_of_kinds)] = Field(
        default_factory=dict
    )
    shots: Annotated[int, Field(ge=0, le=1000)] = 0
    chat: bool | None = None

    @property
    def shot_count(self) -> int:
        return self.shots

    def template_for(self, kind: str, language: Language = "en") -> str | None:
        """None for a kind whose items bring their own requests."""
        own = KINDS.load(kind)
        default = {**own.PROMPTS, **own.TRANSLATED_PROMPTS.get(language, {})}.get(self.name)
        if default is not None and self.template.keys() == set(_WRITTEN_OUT) and len(set(self.template.values())) == 1:
            return next(iter(self.template.values()))
        return default and self.template.get(kind, default)

    def check_task(self, task: Task) -> None:
        super().check_task(task)
        kind = task.kind
        if (written := self.template_for(kind)) is None:
            if not (task.WRITES_PROMPTS or task.IS_SCORED_WHOLE):
                raise KeyFault(["name"], f"the kind {kind} has no prompt for this method; add one to its `PROMPTS`")
            if self.shots:
                raise KeyFault(["shots"], f"an {kind} task writes its own prompts; set `shots` in the task's file")
            return
        roles, used = {*task.TEXTS, *task.prompt_values(Item("", "", {}), {})}, template(written).variables
        for name in sorted(used - roles):
            raise KeyFault(["template", kind], f'a {kind} item has no "{name}"; {suggest(name, sorted(roles))}')
        for name in sorted(roles.intersection(re.findall(r"(?<!\{)\{\s*(\w+)\s*\}", written))):
            raise KeyFault(["template", kind], f"single braces stay as they are; write {{{{ {name} }}}}")
        if not used:
            raise KeyFault(["template", kind], f"it never shows the item; add {{{{ {task.TEXTS[-1]} }}}}")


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
    compiled = template(str(method.template_for(exam.kind_name, exam.language)))
    candidates = _in_turns(exam.solved, seed) if method.shots else []

    def question(item: Item, texts: Texts) -> str:
        try:
            return compiled.text({**texts, **exam.kind.prompt_values(item, method.options(exam, item))})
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
