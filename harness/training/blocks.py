"""A corpus as blocks of tokens to train on and to hold out. Text is packed, so nothing is ever trained on padding."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from harness.data.corpus import Document, read_documents
from harness.data.fetch import fetch
from harness.errors import InputError
from harness.hashing import digest
from harness.models.tokenizer import Tokenizer
from harness.specs.training import CausalLM

Block = NDArray[np.int32]

MIN_GROUPS = 5
"""With fewer documents than this, the end of the text is held out, and not whole documents."""
_PIECE_CHARACTERS = 20_000


@dataclass(frozen=True)
class Blocks:
    train: list[Block]
    held_out: list[Block]
    documents: int
    corpus_tokens: int

    @property
    def train_tokens(self) -> int:
        return sum(map(len, self.train))


def make_blocks(stage: CausalLM, tokenizer: Tokenizer, seed: int) -> Blocks:
    """The held-out text is the same for every seed. The seed chooses which blocks `max_tokens` keeps."""
    if stage.block_size > tokenizer.window:
        raise InputError(
            f"block_size {stage.block_size} is more than the model's window; set at most {tokenizer.window}"
        )
    documents = (document for corpus in stage.corpus for document in read_documents(corpus, fetch(corpus)))
    ordered = sorted(
        (digest(document.group), digest(document.text), _tokens(document.text, tokenizer, stage.document_tokens))
        for document in _distinct(documents)
    )[: stage.max_documents]
    groups = list(dict.fromkeys(group for group, _, _ in ordered))
    if len(groups) >= MIN_GROUPS:
        held = set(groups[: min(max(1, round(len(groups) * stage.held_out)), len(groups) - 1)])
        train_text = np.concatenate([tokens for group, _, tokens in ordered if group not in held])
        held_text = np.concatenate([tokens for group, _, tokens in ordered if group in held])
    else:
        text = np.concatenate([tokens for _, _, tokens in ordered])
        train_text, held_text = np.split(text, [round(len(text) * (1 - stage.held_out))])
    train, held_out = _cut(train_text, stage.block_size), _cut(held_text, stage.block_size)
    if stage.max_tokens:
        count = max(1, stage.max_tokens // stage.block_size)
        train = _sample(train, count, seed)
        held_out = _sample(held_out, math.ceil(count * stage.held_out / (1 - stage.held_out)), "held out")
    blocks = Blocks(train, held_out, len(ordered), len(train_text) + len(held_text))
    if not held_out or total_steps(stage, blocks) < stage.checkpoint_count:
        raise InputError(
            f"the corpus gives {blocks.train_tokens:,} training tokens, or {total_steps(stage, blocks)} steps, too few "
            f"for {stage.checkpoint_count} checkpoints and a held-out part; add text, or lower block_size or batch_size"
        )
    return blocks


def total_steps(stage: CausalLM, blocks: Blocks) -> int:
    return stage.epochs * math.ceil(len(blocks.train) / stage.batch_size)


def _distinct(documents: Iterable[Document]) -> Iterator[Document]:
    """A copy of a document could end up on both sides of the split."""
    seen: set[str] = set()
    for document in documents:
        if (key := digest(document.text)) not in seen:
            seen.add(key)
            yield document


def _tokens(text: str, tokenizer: Tokenizer, limit: int | None) -> Block:
    """A document's tokens and the end-of-text token, read a few lines at a time to keep memory small."""
    pieces: list[Block] = []
    start = count = 0
    while start < len(text) and (limit is None or count < limit):
        stop = start + _PIECE_CHARACTERS
        if stop < len(text):
            stop = next((end for mark in "\n " if (end := text.rfind(mark, start + 1, stop)) > 0), stop)
        encode = tokenizer.plain if start else tokenizer.encode
        pieces.append(np.array(encode([text[start:stop]])[0], np.int32))
        start, count = stop, count + len(pieces[-1])
    end = tokenizer.raw.eos_token_id
    return np.concatenate([*pieces, np.array([] if end is None else [end], np.int32)])[:limit]


def _cut(tokens: Block, size: int) -> list[Block]:
    return [tokens[start : start + size] for start in range(0, len(tokens) - 1, size)]


def _sample(blocks: list[Block], count: int, seed: object) -> list[Block]:
    return [blocks[index] for index in sorted(range(len(blocks)), key=lambda index: digest(seed, index))[:count]]
