"""The inputs from which a masked LM's pseudo-log-likelihood is summed (Salazar et al. 2020).

A cloze is a copy of a text in which one token is masked, to be predicted. With `within-word`, the rest of that token's
word is masked too, since it would give the token away (Kauf and Ivanova 2023).
"""

from array import array
from collections.abc import Iterator, Sequence
from functools import cached_property
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

import numpy as np

from harness.backends.local.engine.trie import Indices, shared_length
from harness.backends.requests import Masking
from harness.errors import InputError

if TYPE_CHECKING:
    from harness.backends.local.tokenizer import Tokenizer

Question = tuple[str, Sequence[str]]
"""A context, and the texts that are each scored after it."""

_QUESTIONS_AT_ONCE = 128
_TOKENS_AT_ONCE = 2**16


class Clozes:
    """One for each scored token, in order. Each is kept as a few numbers, and its input is only made on demand.

    Where the whole is longer than the model's window, each token is predicted in the window that is centred on it.
    """

    def __init__(self, tokenizer: "Tokenizer", questions: Sequence[Question], masking: Masking) -> None:
        _check_tokenizer(tokenizer.raw, masking)
        self._mask, frame = tokenizer.raw.mask_token_id, tokenizer.wrap([-1])
        self._prefix, self._suffix = frame[: frame.index(-1)], frame[frame.index(-1) + 1 :]
        specials = len(self._prefix) + len(self._suffix)
        tokens, places, mask_ends, sizes, counts = (array("i") for _ in range(5))
        for whole, scored, words in _tokenised(tokenizer, questions, masking):
            places.extend(len(tokens) + place for place in scored)
            mask_ends.extend(len(tokens) + end for end in _word_ends(words, scored))
            tokens.extend(whole)
            sizes.append(len(whole))
            counts.append(len(scored))
        self._tokens, self._places, self._mask_ends = np.asarray(tokens), np.asarray(places), np.asarray(mask_ends)
        self.counts = np.asarray(counts)
        """The number of clozes of each text."""
        self.targets = self._tokens[self._places]
        ends, own_sizes = np.repeat(np.cumsum(sizes, dtype=np.int32), counts), np.repeat(sizes, counts)
        widths = np.minimum(own_sizes, tokenizer.window - specials)
        self._starts = np.clip(self._places - widths // 2, ends - own_sizes, ends - widths)
        self.lengths = widths + specials
        self.positions = len(self._prefix) + self._places - self._starts
        """Where in its input each cloze's target belongs."""

    def inputs(self, chosen: Indices) -> Indices:
        """The inputs of these clozes, which must have one length."""
        width = self.lengths[chosen[0]] - len(self._prefix) - len(self._suffix)
        places = self._starts[chosen, None] + np.arange(width)
        is_masked = (places >= self._places[chosen, None]) & (places < self._mask_ends[chosen, None])
        inputs = np.tile(np.array([*self._prefix, *range(width), *self._suffix], np.int64), (len(chosen), 1))
        inputs[:, len(self._prefix) :][:, :width] = np.where(is_masked, self._mask, self._tokens[places])
        return inputs

    def groups(self) -> Iterator[tuple[int, Indices, Indices]]:
        """For each length, longest first: its clozes with equal ones side by side, and where each run of those starts.

        The two sentences of a minimal pair are equal once the token in which they differ is masked.
        """
        for length in np.unique(self.lengths)[::-1].tolist():
            members, step = np.flatnonzero(self.lengths == length), max(1, _TOKENS_AT_ONCE // length)
            hashes = np.empty(len(members), "S16")
            for first in range(0, len(members), step):
                part = members[first : first + step]
                rows = np.column_stack([self.inputs(part), self.positions[part]]).astype(np.int32)
                hashes[first : first + step] = [blake2b(row, digest_size=16).digest() for row in rows]
            order = np.argsort(hashes, kind="stable")
            yield length, members[order], np.unique(hashes[order], return_index=True)[1]

    @cached_property
    def tokens(self) -> int:
        """How many the model will read."""
        return sum(length * len(firsts) for length, _, firsts in self.groups())


def _check_tokenizer(raw: Any, masking: Masking) -> None:
    if raw.mask_token_id is None:
        raise InputError("this encoder's tokenizer has no mask token, so it gives no likelihood; use another method")
    if masking == "within-word" and not (raw.is_fast and len(set(raw("a b").word_ids()) - {None}) == 2):
        raise InputError("this model's tokenizer does not tell where words end; use `masking: token`")


def _tokenised(
    tokenizer: "Tokenizer", questions: Sequence[Question], masking: Masking
) -> Iterator[tuple[list[int], range, Sequence[int]]]:
    """For each text: the tokens of the whole, which of them are scored, and the word that each belongs to.

    As for a decoder, if a token spans the end of the context, scoring starts at that token for all texts alike.
    """
    for start in range(0, len(questions), _QUESTIONS_AT_ONCE):
        batch = questions[start : start + _QUESTIONS_AT_ONCE]
        wholes = [context + text for context, texts in batch for text in texts]
        encoded, done = tokenizer.raw(wholes, add_special_tokens=False, verbose=False), 0
        contexts = tokenizer.plain([context.rstrip() for context, _ in batch])
        for (_, texts), alone in zip(batch, contexts, strict=True):
            joined = encoded["input_ids"][done : done + len(texts)]
            first = min(shared_length(alone, tokens) for tokens in joined)
            for text, tokens in zip(texts, joined, strict=True):
                if len(tokens) == first:  # Its score would be 0, which beats that of any real text.
                    raise InputError(f"this model's tokenizer makes no token of {text[:40]!r}; remove that item")
                words = encoded.word_ids(done) if masking == "within-word" else range(len(tokens))
                yield tokens, range(first, len(tokens)), words
                done += 1


def _word_ends(words: Sequence[int], scored: range) -> list[int]:
    """For each scored token, the place after the last token of its word."""
    ends = {words[place]: place + 1 for place in scored}
    return [ends[words[place]] for place in scored]
