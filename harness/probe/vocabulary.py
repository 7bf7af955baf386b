"""The tokens that a probe knows: those that recur in the training explanations, an end, and one for all others."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from harness.backends.local.tokenizer import Tokenizer
from harness.probe.settings import ProbeSettings
from harness.types import Tokens

END, UNKNOWN = 0, 1
"""The end also stands before the first token."""
_SPECIAL = 2


def tokenise(
    tokenizer: Tokenizer, settings: ProbeSettings, explanations: Sequence[Sequence[str]]
) -> list[list[Tokens]]:
    """A space comes first, so that a word is the same token at the start as elsewhere."""
    texts = [f" {text.lower() if settings.lowercase else text}" for texts in explanations for text in texts]
    tokens = iter(tokenizer.plain(texts))
    return [list(islice(tokens, len(texts))) for texts in explanations]


@dataclass(frozen=True)
class Vocabulary:
    tokens: Sequence[int]
    max_tokens: int

    @classmethod
    def of(cls, training: Sequence[Sequence[Tokens]], settings: ProbeSettings) -> "Vocabulary":
        counts = Counter(token for texts in training for tokens in texts for token in tokens[: settings.max_tokens])
        return cls(sorted(token for token, count in counts.items() if count >= settings.min_count), settings.max_tokens)

    def __len__(self) -> int:
        return len(self.tokens) + _SPECIAL

    @cached_property
    def _numbers(self) -> dict[int, int]:
        return {token: number for number, token in enumerate(self.tokens, _SPECIAL)}

    def encode(self, tokens: Tokens) -> Tokens:
        """An explanation that is cut gets no end."""
        known = tuple(self._numbers.get(token, UNKNOWN) for token in tokens[: self.max_tokens])
        return known if len(tokens) > self.max_tokens else (*known, END)

    def decode(self, numbers: Sequence[int]) -> list[int]:
        return [self.tokens[number - _SPECIAL] for number in numbers]
