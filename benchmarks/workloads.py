"""The items of each line of the speed table: real ones, or generated ones of the same shape."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from benchmarks.stand_ins import puzzles
from harness.methods.base import Exam
from harness.methods.likelihood import Likelihood
from harness.methods.prompts import prompter
from harness.tasks.dataset import load_dataset
from harness.tasks.loading import load_task
from harness.tasks.splits import shuffled_groups
from harness.types import Example, Item

Pairs = list[tuple[str, str]]
"""Contexts and continuations, as lm-eval asks for them."""


@dataclass(frozen=True)
class Workloads:
    scale: float
    offline: bool

    def count(self, base: int) -> int:
        return max(2, round(base * self.scale))

    def sample(self, task: str, items: int, split: str = "test") -> list[Example]:
        """Whole groups, in a seeded order."""
        if self.offline:
            return [
                Example(
                    Item(row["id"], row["puzzle"], {key: row[key] for key in ("premise", "hypothesis")}),
                    row["label"] == "True",
                )
                for row in puzzles(items // 4 + 1, seed=len(task) + len(split))
            ][:items]
        groups = shuffled_groups(dict(load_dataset(load_task(task)).splits)[split], "benchmark")
        return [example for group in groups for example in group][:items]

    def choices(self) -> Pairs:
        if self.offline:  # 24 options for each premise
            claims = [f" {example.item.texts['hypothesis']}" for example in self.sample("claims", 400)]
            premises = [row["premise"] for row in puzzles(self.count(12))[::4]]
            return [(premise, claim) for premise in premises for claim in random.Random(premise).sample(claims, 24)]
        groups = shuffled_groups(load_dataset(load_task("deduction-choice")).splits["test"], "benchmark")
        items = [example.item for group in groups[: self.count(12)] for example in group]
        return [(item.texts["context"], f" {choice}") for item in items for choice in item.choices]

    def yes_no(self, shots: int, items: int) -> Pairs:
        exam = Exam("snli", "verification", (), solved=self.sample("snli", 100, "dev"))
        method = Likelihood(name="likelihood", shots=shots)
        prompt = prompter(method, exam, 0, lambda example: method.answers[not example.label])
        test = (example.item for example in self.sample("snli", self.count(items)))
        return [(prompt(item, item.texts), f" {answer}") for item in test for answer in method.answers]

    def unshared(self) -> Pairs:
        """One item of each group. A number comes first, so that not even an opening word is shared."""
        examples = self.sample("snli", self.count(200) * 5)
        firsts = [next(group).item.texts for _, group in groupby(examples, key=lambda example: example.item.group)]
        return [(f"{n} {t['premise']}", f" {t['hypothesis']}") for n, t in enumerate(firsts[: self.count(200)])]

    def sentences(self) -> list[str]:
        """Both sentences of each minimal pair."""
        return [text for example in self.sample("blimp-small", self.count(60)) for text in example.item.texts.values()]

    def paragraphs(self) -> list[str]:
        if self.offline:
            return [row["premise"] for row in puzzles(self.count(30))[::4]]
        return [example.item.texts["text"] for example in self.sample("wikipedia", self.count(30))]

    def statements(self) -> Sequence[Exam]:
        tasks = {"snli": 30, "com2sense": 22, "deduction": 30, "fantasy": 2}  # in proportion to their test splits
        samples = {task: self.sample(task, self.count(items)) for task, items in tasks.items()}
        return [Exam(task, "verification", [example.item for example in sample]) for task, sample in samples.items()]
