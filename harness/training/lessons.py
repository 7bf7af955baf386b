"""A task's train and dev items as tokens and label numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from harness.errors import InputError
from harness.models.requests import Classify
from harness.models.tokenizer import Encoding, Tokenizer
from harness.specs.training import Classification


@dataclass(frozen=True)
class Labelled:
    texts: Classify
    targets: Sequence[int]


@dataclass(frozen=True)
class Lessons:
    train: list[Encoding]
    train_targets: Sequence[int]
    dev: list[Encoding]
    dev_targets: Sequence[int]
    corpus_tokens: int
    truncated: int

    @cached_property
    def lengths(self) -> list[int]:
        return [len(encoding["input_ids"]) for encoding in self.train]

    @property
    def documents(self) -> int:
        return len(self.train)

    @property
    def held_out_tokens(self) -> int:
        return sum(len(encoding["input_ids"]) for encoding in self.dev)


def make_lessons(stage: Classification, tokenizer: Tokenizer, train: Labelled, dev: Labelled) -> Lessons:
    """Dev is read as test will be, with the model's whole window."""
    limit = min(stage.max_length or tokenizer.window, tokenizer.window)
    encodings, whole = tokenizer.pairs(train.texts, limit), []
    for pair, encoding in zip(train.texts.inputs, encodings, strict=True):
        is_full = len(encoding["input_ids"]) >= limit
        whole.append(len((tokenizer.pairs(Classify([pair]), None)[0] if is_full else encoding)["input_ids"]))
    if (steps := stage.steps(len(encodings))) < stage.checkpoint_count:
        raise InputError(
            f"the train split gives {steps} steps, too few for {stage.checkpoint_count} checkpoints; ask for fewer"
        )
    held_out = tokenizer.pairs(dev.texts, tokenizer.window)
    return Lessons(encodings, train.targets, held_out, dev.targets, sum(whole), sum(n > limit for n in whole))
