"""The CoThought corpus (Zhang et al. 2023; Groeneweg 2024): a model turns groups of lines into worked examples of
language tasks, scores their coherence, and the coherent ones are kept."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from harness.cothought.coherence import read_score
from harness.cothought.recipe import CoThought, Source
from harness.data.corpus import read_documents
from harness.data.fetch import fetch
from harness.hashing import digest
from harness.specs.templates import template

Step = Literal["translate", "generate", "score"]
Writer = Callable[[Step, Sequence[str]], Sequence[str | None]]
"""Gives the reply to each prompt, or None where a prompt is too long for the model."""


@dataclass(frozen=True)
class Response:
    text: str
    score: float
    part: str


@dataclass
class Tally:
    """What became of one part. Each group that is used ends in one of `fates`."""

    part: str
    is_written: bool = True
    lines: int = 0
    groups: int = 0
    fates: Counter[str] = field(default_factory=Counter)
    cut_off: Counter[str] = field(default_factory=Counter)
    """For each step, the replies that reached the limit of tokens. They go on as far as they came."""
    scores: Counter[float] = field(default_factory=Counter)


class Builder:
    def __init__(
        self, recipe: CoThought, ask: Writer, chunk: int, limit: int | None, remark: Callable[[str], None]
    ) -> None:
        """Groups go through all steps `chunk` at a time, so memory holds the input, but never all replies."""
        self.recipe, self.ask, self.chunk, self.limit = recipe, ask, chunk, limit
        self.tallies: list[Tally] = []
        self.remark = remark

    def responses(self) -> Iterator[Response]:
        for part in self.recipe.parts:
            most = sum(1 for _ in self._kept(part.as_many_as, None, False)) if part.as_many_as else None
            yield from self._kept(part, most, True)

    def _kept(self, origin: Source, most: int | None, is_written: bool) -> Iterator[Response]:
        tally = Tally(origin.label, is_written)
        self.tallies.append(tally)
        groups = self._groups(origin, tally)
        for first in range(0, len(groups), self.chunk):
            if tally.fates["kept"] == most:
                return
            if first:
                self.remark(f"{origin.label}: {first:,} of {len(groups):,} groups, {tally.fates['kept']:,} kept")
            texts = groups[first : first + self.chunk]
            if origin.translate:
                texts = [reply for _, reply in self._step("translate", texts, tally)]
            texts = [reply for _, reply in self._step("generate", texts, tally)]
            for text, verdict in self._step("score", texts, tally):
                if (score := read_score(verdict)) is None:
                    tally.fates["unreadable score"] += 1
                    continue
                tally.scores[score] += 1
                fate = "low score" if score < self.recipe.min_score else "kept"
                tally.fates["surplus" if fate == "kept" and tally.fates["kept"] == most else fate] += 1
                if fate == "kept" and not tally.fates["surplus"]:
                    yield Response(text, score, origin.label)

    def _groups(self, origin: Source, tally: Tally) -> list[str]:
        """The distinct groups to use, in a seeded order. So a smaller share or limit is a part of a larger one."""
        size, distinct = self.recipe.lines, set()
        for corpus in origin.corpus:
            for document in read_documents(corpus, fetch(corpus)):
                lines = [line for line in map(str.strip, document.text.split("\n")) if line]
                tally.lines += len(lines)
                distinct |= {"\n".join(lines[first : first + size]) for first in range(0, len(lines), size)}
        tally.groups = len(distinct)
        ordered = sorted(distinct, key=lambda group: digest(self.recipe.seed, group))
        return ordered[: math.ceil(len(ordered) * self.recipe.share)][: self.limit]

    def _step(self, step: Step, texts: Sequence[str], tally: Tally) -> list[tuple[str, str]]:
        """Each text that got a reply, with that reply."""
        prompt = template(getattr(self.recipe.prompts, step))
        replies = self.ask(step, [prompt.text({"text": text}) for text in texts]) if texts else []
        answered = []
        for text, reply in zip(texts, replies, strict=True):
            if reply is None:
                tally.fates["too long"] += 1
            elif reply.strip() or step == "score":
                answered.append((text, reply.strip()))
            else:
                tally.fates["empty reply"] += 1
        return answered
