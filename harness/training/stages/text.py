"""What the stages that learn from a corpus share: it becomes blocks of tokens to train on and to hold out."""

import hashlib
import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from harness.backends.local.tokenizer import Tokenizer
from harness.data.corpus import Document, read_documents
from harness.data.fetch import fetch
from harness.errors import InputError
from harness.hashing import digest
from harness.specs.base import Count, OneOrMore, Share
from harness.specs.shipped import NamedCorpus
from harness.specs.sources import Corpus
from harness.training.stages.base import Stage, TaskItems
from harness.types import Tokens

TokenBlock = NDArray[np.int32]

MIN_GROUPS = 5
"""With fewer documents than this, the end of the text is held out, and not whole documents."""
_PIECE_CHARACTERS = 20_000


class TextStage(Stage):
    """A stage that learns from running text."""

    corpus: OneOrMore[NamedCorpus]
    max_documents: Count | None = None
    document_tokens: Count | None = None
    max_tokens: Count | None = None
    held_out: Share
    block_size: Annotated[int, Field(ge=2)]

    @abstractmethod
    def encode(self, text: str, tokenizer: Tokenizer, is_start: bool) -> Tokens:
        """A piece of a document."""

    @abstractmethod
    def cut(self, texts: list[TokenBlock], tokenizer: Tokenizer) -> list[TokenBlock]:
        """The documents as blocks."""

    def ending(self, tokenizer: Tokenizer) -> Tokens:
        """What follows each document."""
        return ()

    def usual_length(self, blocks: list[TokenBlock]) -> int:
        return sum(map(len, blocks)) // len(blocks) if blocks else self.block_size

    def data(self, tokenizer: Tokenizer, items: TaskItems | None, seed: int) -> "Blocks":
        return make_blocks(self, tokenizer, seed)

    @property
    def corpora(self) -> tuple[Corpus, ...]:
        return self.corpus


@dataclass(frozen=True)
class Blocks:
    train: list[TokenBlock]
    held_out: list[TokenBlock]
    documents: int
    corpus_tokens: int

    @cached_property
    def lengths(self) -> list[int]:
        return [len(block) for block in self.train]

    @property
    def sizes(self) -> dict[str, int]:
        held_out = sum(map(len, self.held_out))
        return {"documents": self.documents, "corpus_tokens": self.corpus_tokens, "held_out_tokens": held_out}

    @property
    def tokens_hash(self) -> str:
        return digest(
            [[hashlib.sha256(block.data).hexdigest() for block in part] for part in (self.train, self.held_out)]
        )


def make_blocks(stage: TextStage, tokenizer: Tokenizer, seed: int) -> Blocks:
    """The held-out text is the same for every seed. The seed chooses which blocks `max_tokens` keeps."""
    if stage.block_size > tokenizer.window:
        raise InputError(
            f"blocks of {stage.block_size} tokens do not fit the model's window; set `block_size: {tokenizer.window}`"
        )
    documents = (document for corpus in stage.corpus for document in read_documents(corpus, fetch(corpus)))
    ordered = sorted(
        (digest(document.group), digest(document.text), _tokens(document.text, tokenizer, stage))
        for document in _distinct(documents)
    )[: stage.max_documents]
    groups = list(dict.fromkeys(group for group, _, _ in ordered))
    if len(groups) >= MIN_GROUPS:
        held = set(groups[: min(max(1, round(len(groups) * stage.held_out)), len(groups) - 1)])
        train_texts = [tokens for group, _, tokens in ordered if group not in held]
        held_texts = [tokens for group, _, tokens in ordered if group in held]
    else:
        text = np.concatenate([tokens for _, _, tokens in ordered])
        train_texts, held_texts = ([part] for part in np.split(text, [round(len(text) * (1 - stage.held_out))]))
    train, held_out = stage.cut(train_texts, tokenizer), stage.cut(held_texts, tokenizer)
    if stage.max_tokens:
        count = max(1, stage.max_tokens // stage.usual_length(train))
        train = _sample(train, count, seed)
        held_out = _sample(held_out, math.ceil(count * stage.held_out / (1 - stage.held_out)), "held out")
    blocks = Blocks(train, held_out, len(ordered), sum(len(tokens) for _, _, tokens in ordered))
    if (steps := stage.steps(len(train))) < stage.checkpoint_count or not held_out:
        raise InputError(
            f"the corpus gives {sum(blocks.lengths):,} training tokens, or {steps} steps, too few "
            f"for {stage.checkpoint_count} checkpoints and a held-out part; add text, or lower block_size or batch_size"
        )
    return blocks


def _distinct(documents: Iterable[Document]) -> Iterator[Document]:
    """A copy of a document could end up on both sides of the split."""
    seen: set[str] = set()
    for document in documents:
        if (key := digest(document.text)) not in seen:
            seen.add(key)
            yield document


def _tokens(text: str, tokenizer: Tokenizer, stage: TextStage) -> TokenBlock:
    """A document's tokens, read a few lines at a time to keep memory small."""
    limit = stage.document_tokens
    pieces: list[TokenBlock] = []
    start = count = 0
    while start < len(text) and (limit is None or count < limit):
        stop = start + _PIECE_CHARACTERS
        if stop < len(text):
            stop = next((end for mark in "\n " if (end := text.rfind(mark, start + 1, stop)) > 0), stop)
        pieces.append(np.array(stage.encode(text[start:stop], tokenizer, is_start=not start), np.int32))
        start, count = stop, count + len(pieces[-1])
    return np.concatenate([*pieces, np.array(stage.ending(tokenizer), np.int32)])[:limit]


def _sample(blocks: list[TokenBlock], count: int, seed: object) -> list[TokenBlock]:
    return [blocks[index] for index in sorted(range(len(blocks)), key=lambda index: digest(seed, index))[:count]]
