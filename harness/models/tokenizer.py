"""The one place where text becomes tokens, for training, scoring and generation."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from harness.errors import InputError, first_line
from harness.models.requests import Classify, Embed, Estimate, Generate, Reply, Request, Score
from harness.models.shape import Shape, shape_of
from harness.models.source import LocalModel, fetch_tokenizer
from harness.models.trie import distinct_prefixes
from harness.types import Tokens

Continuation = tuple[Tokens, Tokens]
"""A context, and the tokens to score after it."""
Encoding = dict[str, list[int]]
"""The `input_ids` of a text or a pair, and their `token_type_ids` if the tokenizer gives those."""

_BATCH = 1024


class Tokenizer:
    def __init__(self, tokenizer: Any, shape: Shape) -> None:
        self.raw, self.shape = tokenizer, shape
        plain, full = self.plain(["a"])[0], tuple(tokenizer("a")["input_ids"])
        self._prefix = full[: full.index(plain[0])] if plain and plain[0] in full else ()
        self._suffix = full[len(self._prefix) + len(plain) :]

    @property
    def window(self) -> int:
        return self.shape.window

    @property
    def labels(self) -> Sequence[str]:
        return self.shape.labels

    @property
    def start(self) -> Tokens:
        """What stands in for an empty context."""
        for token in (self.raw.bos_token_id, self.raw.eos_token_id):
            if token is not None:
                return self._prefix or (token,)
        raise InputError("the tokenizer has no start token, so it can't score an empty context; give each item one")

    def plain(self, texts: Sequence[str], special: bool = False) -> list[Tokens]:
        return [
            tuple(tokens)
            for first in range(0, len(texts), _BATCH)
            for tokens in self.raw(
                list(texts[first : first + _BATCH]),
                add_special_tokens=special,
                return_attention_mask=False,
                verbose=False,
            )["input_ids"]
        ]

    def encode(self, texts: Sequence[str]) -> list[Tokens]:
        """With the model's own special tokens. A decoder gets those before the text, and none after it."""
        if self.shape.family != "decoder":
            return self.plain(texts, special=True)
        return [self._prefix + tokens for tokens in self.plain(texts)]

    def wrap(self, tokens: Sequence[int]) -> Tokens:
        """Plain tokens between an encoder's special ones."""
        return (*self._prefix, *tokens, *self._suffix)

    def continuations(self, request: Score) -> list[Continuation]:
        """One for each option of each question, in order.

        Context and option are tokenised as one text. If a token spans the boundary, scoring starts at that token, for
        all options alike, so every character of every option is scored.
        """
        if self.shape.family == "encoder-decoder":
            contexts = self.encode([context.rstrip() for context, _ in request.questions])
            return [
                (context, option)
                for context, (_, options) in zip(contexts, request.questions, strict=True)
                for option in self.plain([option.lstrip(" ") for option in options])
            ]
        pairs: list[Continuation] = []
        for context, options in request.questions:
            alone, *joined = self.encode([context.rstrip(), *(context + option for option in options)])
            shared = min(len(os.path.commonprefix([alone, *joined])), *(len(tokens) - 1 for tokens in joined))  # noqa: RUF071
            start = alone[: max(shared, 0)] or self.start
            pairs.extend((start, tokens[max(shared, 0) :]) for tokens in joined)
        return pairs

    def pairs(self, request: Classify, limit: int | None) -> list[Encoding]:
        """Past `limit` tokens, the longer text of a pair loses its end, as with transformers' `truncation=True`."""
        cut = {"truncation": "longest_first", "max_length": limit} if limit else {}
        return [
            dict(self.raw(first, second, return_attention_mask=False, verbose=False, **cut))
            for first, second in request.inputs
        ]

    def probed(self, request: Classify, limit: int | None) -> list[Encoding]:
        """A decoder has no mark between two texts, so it gets a line break."""
        if self.shape.family != "decoder":
            return self.pairs(request, limit)
        texts = ["\n".join(filter(None, pair)) for pair in request.inputs]
        return [{"input_ids": list(tokens[:limit])} for tokens in self.encode(texts)]

    def prompts(self, request: Generate) -> list[Tokens]:
        if not (request.chat and self.raw.chat_template):
            return [tokens or self.start for tokens in self.encode(request.prompts)]
        chats = [[{"role": "user", "content": prompt}] for prompt in request.prompts]
        return self.plain(self.raw.apply_chat_template(chats, add_generation_prompt=True, tokenize=False))

    def decode(self, tokens: Sequence[int]) -> str:
        text: str = self.raw.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        return text

    def fits(self, request: Request[Reply]) -> bool:
        extra = request.max_new_tokens - 1 if isinstance(request, Generate) and self.shape.family == "decoder" else 0
        return all(len(tokens) + extra <= self.window for tokens in self._inputs(request))

    def estimate(self, request: Request[Reply]) -> Estimate:
        inputs = self._inputs(request)
        if isinstance(request, Generate):
            return Estimate(sum(map(len, inputs)) + len(inputs) * request.max_new_tokens)
        if self.shape.family == "decoder" and not isinstance(request, Classify):
            return Estimate(distinct_prefixes(inputs))
        return Estimate(sum(min(len(tokens), self.window) for tokens in set(inputs)))

    def _inputs(self, request: Request[Reply]) -> list[Tokens]:
        """The sequences that the model will read."""
        if isinstance(request, Embed):
            return self.encode(request.texts)
        if isinstance(request, Classify):
            return [tuple(pair["input_ids"]) for pair in self.pairs(request, None)]
        if isinstance(request, Generate):
            return self.prompts(request)
        assert isinstance(request, Score)
        if self.shape.family == "decoder":
            return [context + option[:-1] for context, option in self.continuations(request)]
        return [tokens for pair in self.continuations(request) for tokens in pair]


def load_tokenizer(model: LocalModel) -> Tokenizer:
    """The tokenizer of the model's base, with the labels of its own head."""
    base = _load(model.base)
    return base if model.labels is None else Tokenizer(base.raw, replace(base.shape, labels=model.labels))


@lru_cache(maxsize=4)
def _load(model: LocalModel) -> Tokenizer:
    import transformers

    transformers.logging.set_verbosity_error()
    folder = fetch_tokenizer(model)
    try:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # a stranger's files fail in many ways, and each is bad input
        if "trust_remote_code" in str(error):
            raise InputError(f"{model.name} needs code of its own, and a submission can't run code") from None
        raise InputError(
            f"transformers can't read the configuration and tokenizer of {model.name}; save both with "
            f"save_pretrained ({first_line(error)})"
        ) from None
    return Tokenizer(tokenizer, shape_of(config, int(tokenizer.model_max_length)))
