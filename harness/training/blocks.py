"""A corpus as blocks of tokens to train on and to hold out.

For a decoder, text is packed, so that nothing is padding. For an encoder, a block is one document or a part of one.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from harness.data.corpus import Document, read_documents
from harness.data.fetch import fetch
from harness.errors import InputError
from harness.hashing import digest
from harness.models.tokenizer import Tokenizer
from harness.specs.training import CausalLM, TextStage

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

    @cached_property
    def lengths(self) -> list[int]:
        return [len(block) for block in self.train]

    @property
    def held_out_tokens(self) -> int:
        return sum(map(len, self.held_out))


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
    train, held_out = _cut(train_texts, stage, tokenizer), _cut(held_texts, stage, tokenizer)
    if stage.max_tokens:
        is_packed = isinstance(stage, CausalLM)
        usual = stage.block_size if is_packed or not train else sum(map(len, train)) // len(train)
        count = max(1, stage.max_tokens // usual)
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


def _tokens(text: str, tokenizer: Tokenizer, stage: TextStage) -> Block:
    """A document's tokens, read a few lines at a time to keep memory small. A decoder's end with end-of-text."""
    limit, is_causal = stage.document_tokens, isinstance(stage, CausalLM)
    pieces: list[Block] = []
    start = count = 0
    while start < len(text) and (limit is None or count < limit):
        stop = start + _PIECE_CHARACTERS
        if stop < len(text):
            stop = next((end for mark in "\n " if (end := text.rfind(mark, start + 1, stop)) > 0), stop)
        encode = tokenizer.encode if is_causal and not start else tokenizer.plain
        pieces.append(np.array(encode([text[start:stop]])[0], np.int32))
        start, count = stop, count + len(pieces[-1])
    last = tokenizer.raw.eos_token_id if is_causal else None
    return np.concatenate([*pieces, np.array([] if last is None else [last], np.int32)])[:limit]


def _cut(texts: list[Block], stage: TextStage, tokenizer: Tokenizer) -> list[Block]:
    if isinstance(stage, CausalLM):
        tokens, size = np.concatenate(texts), stage.block_size
        return [tokens[start : start + size] for start in range(0, len(tokens) - 1, size)]
    size = stage.block_size - len(tokenizer.wrap([]))
    parts = (tokens[start : start + size] for tokens in texts for start in range(0, len(tokens), size))
    return [np.array(tokenizer.wrap(part.tolist()), np.int32) for part in parts]


def _sample(blocks: list[Block], count: int, seed: object) -> list[Block]:
    return [blocks[index] for index in sorted(range(len(blocks)), key=lambda index: digest(seed, index))[:count]]
