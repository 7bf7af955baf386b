"""lm-eval's three kinds of request, answered by the engine. docs/lm-eval.md lists where this differs from its HFLM."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby, islice
from typing import Any

from harness.errors import InputError
from harness.models.requests import Estimate, Generate, Queries, Score
from harness.models.tokenizer import Continuation, Tokenizer
from harness.models.trie import distinct_prefixes

_MAX_NEW_TOKENS = 256
_NEUTRAL = {"num_beams": 1, "repetition_penalty": 1, "min_p": 0}
_UNDERSTOOD = {"until", "max_gen_toks", "do_sample", "temperature", "top_p", "top_k"}


class Batch:
    """The queries as work for the engine, and the way back from its answers. It needs no weights."""

    def __init__(self, request: Queries, tokenizer: Tokenizer) -> None:
        self.tokenizer, self.count = tokenizer, len(request.queries)
        self.continuations: list[Continuation] = []
        self.truncated: set[int] = set()
        self._scored: list[tuple[int, int | None]] = []
        """For each scored query, its number and, if it is a whole text, how many continuations make it up."""
        by_kind: defaultdict[str, list[tuple[int, Any]]] = defaultdict(list)
        for number, (kind, *arguments) in enumerate(request.queries):
            by_kind[kind].append((number, arguments))
        self._add_pairs(by_kind["loglikelihood"])
        self._add_texts(by_kind["loglikelihood_rolling"])
        self.writing = list(self._writing(by_kind["generate_until"], request.seed))

    def estimate(self) -> Estimate:
        scored = distinct_prefixes(context + option[:-1] for context, option in self.continuations)
        return Estimate(scored + sum(self.tokenizer.estimate(ask).tokens for *_, ask in self.writing))

    def replies(self, scores: Sequence[tuple[float, bool]], written: Sequence[Sequence[str]]) -> list[Any]:
        replies: list[Any] = [None] * self.count
        left = iter(scores)
        for number, parts in self._scored:
            replies[number] = next(left) if parts is None else sum(score for score, _ in islice(left, parts))
        for (numbers, stops, _), texts in zip(self.writing, written, strict=True):
            for number, text in zip(numbers, texts, strict=True):
                for stop in stops:
                    text = text.partition(stop)[0]
                replies[number] = str(text)
        return replies

    def _add_pairs(self, pairs: list[tuple[int, Any]]) -> None:
        """Neighbours with one context are the options of one question, and are scored from the same token."""
        alike = groupby((arguments for _, arguments in pairs), key=lambda arguments: arguments[0])
        questions = Score([(context, [option for _, option in options]) for context, options in alike])
        window, is_decoder = self.tokenizer.window, self.tokenizer.shape.family == "decoder"
        for (number, _), (context, option) in zip(pairs, self.tokenizer.continuations(questions), strict=True):
            if len(option) > window:
                raise InputError(f"a continuation has {len(option):,} tokens, and the model's window {window:,}")
            room = window + 1 - len(option) if is_decoder else window
            if len(context) > room:
                self.truncated.add(number)
            self.continuations.append((context[-room:], option))
            self._scored.append((number, None))

    def _add_texts(self, texts: list[tuple[int, Any]]) -> None:
        """Each token is scored once, in windows that are all as full as they can be."""
        window, encoded = self.tokenizer.window, self.tokenizer.encode([text for _, (text,) in texts])
        for (number, _), tokens in zip(texts, encoded, strict=True):
            whole = self.tokenizer.start[-1:] + tokens
            firsts = range(1, len(whole), window)
            for first in firsts:
                stop = min(first + window, len(whole))
                self.continuations.append((whole[max(stop - window - 1, 0) : first], whole[first:stop]))
            self._scored.append((number, len(firsts)))

    def _writing(self, prompts: list[tuple[int, Any]], seed: int) -> Iterator[tuple[list[int], list[str], Generate]]:
        """One request for each set of options. A prompt that comes again is another sample."""
        groups: defaultdict[tuple[str, int], list[tuple[int, str]]] = defaultdict(list)
        seen = Counter[tuple[str, str]]()
        for number, (prompt, given) in prompts:
            written = json.dumps(given, sort_keys=True)
            groups[written, seen[written, prompt]].append((number, prompt))
            seen[written, prompt] += 1
        for (written, repeat), members in groups.items():
            from lm_eval.models.utils import normalize_gen_kwargs

            options: dict[str, Any] = dict(normalize_gen_kwargs(json.loads(written), _MAX_NEW_TOKENS))
            for name in sorted(options.keys() - _UNDERSTOOD):
                if options[name] is not None and options[name] != _NEUTRAL.get(name):
                    raise InputError(f"the engine can't generate with {name}={options[name]}; use lm-eval's model hf")
            new_tokens, stops = options["max_gen_toks"], list(filter(None, options["until"]))
            room = self.tokenizer.window - new_tokens * (self.tokenizer.shape.family == "decoder")
            if room < 1:
                raise InputError(f"{new_tokens:,} new tokens leave no room in the window of {self.tokenizer.window:,}")
            numbers, texts = [number for number, _ in members], [prompt for _, prompt in members]
            lengths = map(len, self.tokenizer.encode(texts))
            self.truncated |= {number for number, length in zip(numbers, lengths, strict=True) if length > room}
            samples = options["do_sample"] and options.get("temperature", 1) > 0
            request = Generate(
                texts,
                new_tokens,
                top_p=(options.get("top_p") or 1.0) if samples else None,
                seed=seed + (repeat << 32),
                is_finished=_stopping(stops),
                temperature=options.get("temperature", 1) if samples else 1,
                top_k=max(options.get("top_k") or 0, 0) or None,
                last_tokens=room,
            )
            yield numbers, stops, request


def _has_any(stops: list[str], text: str) -> bool:
    return any(stop in text for stop in stops)


def _stopping(stops: list[str]) -> Callable[[str], bool] | None:
    return partial(_has_any, stops) if stops else None
