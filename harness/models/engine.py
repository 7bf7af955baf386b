"""The scoring engine: log-probabilities, embeddings and logits, equal to those of one plain pass a text.

Sharing prefixes and padding are exact for most models, but not for all. The engine keeps no list of them: it tries
each on the loaded model, compares with plain passes, and uses only what agrees.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harness.errors import InputError
from harness.models.calls import accepts, classifier_inputs, logits_at
from harness.models.devices import Budget, is_out_of_memory
from harness.models.passes import Pass, length_batches, padded, plain_passes, shared_passes
from harness.models.requests import Floats, Watch
from harness.models.shape import Shape
from harness.models.tokenizer import Continuation, Encoding
from harness.models.trie import build_trie
from harness.types import Tokens, no_progress

_TOLERANCE = {torch.float32: 2e-5, torch.bfloat16: 5e-2, torch.float16: 1e-2}


def unwatched(total: int, unit: str) -> Any:
    return no_progress("", total, unit)


class Engine:
    def __init__(self, model: Any, shape: Shape, token_budget: int | None = None) -> None:
        self.model, self.shape = model, shape
        self.budget = Budget(token_budget or (256 if model.device.type == "cpu" else 4096))
        self._body = model.base_model.get_encoder() if shape.family == "encoder-decoder" else model.base_model
        pad = getattr(model.config.get_text_config(), "pad_token_id", None)
        self.pad = pad if isinstance(pad, int) and pad >= 0 else 0

    @torch.inference_mode()
    def logprobs(self, continuations: Sequence[Continuation], watch: Watch = unwatched) -> list[float]:
        """The summed log-probability of each continuation after its context."""
        if self.shape.family == "encoder-decoder":
            return self._decoded_logprobs(continuations, watch)
        counts = [len(tokens) for _, tokens in continuations]
        targets = np.fromiter(chain.from_iterable(tokens for _, tokens in continuations), np.int64)
        values = np.full(len(targets), np.nan)

        def run(step: Pass) -> None:
            positions, rows = np.unique(step.positions, return_inverse=True)
            logits = logits_at(self.model, step.inputs, positions).float()
            values[step.reads] = (logits[rows, targets[step.reads]] - logits.logsumexp(-1)[rows]).cpu().numpy()

        self._run([context + tokens[:-1] for context, tokens in continuations], counts, run, watch)
        sums: list[float] = np.bincount(np.repeat(np.arange(len(counts)), counts), values, len(counts)).tolist()
        return sums

    @torch.inference_mode()
    def embed(self, sequences: Sequence[Tokens], watch: Watch = unwatched) -> Floats:
        """A decoder's last state at the last token; an encoder's mean over the real tokens."""
        vectors = _Rows(len(sequences))

        def run(step: Pass) -> None:
            vectors.put(step.reads, self._states(step.inputs).flatten(0, 1)[step.positions])

        def run_batch(batch: list[int]) -> None:
            inputs = padded([sequences[index] for index in batch], self.pad, self.model.device)
            mask = inputs["attention_mask"][..., None]
            vectors.put(batch, (self._states(inputs).float() * mask).sum(1) / mask.sum(1))

        if self.shape.family == "decoder":
            self._run(sequences, [1] * len(sequences), run, watch)
        else:
            self._batches([len(tokens) for tokens in sequences], run_batch, watch)
        return vectors.array

    @torch.inference_mode()
    def classify(self, encodings: Sequence[Encoding], watch: Watch = unwatched) -> Floats:
        logits = _Rows(len(encodings))
        config = self.model.config.get_text_config()
        pad, own_pad = self.pad, config.pad_token_id
        if own_pad is None:  # a decoder's head reads the last token that is not padding, so no text may hold that token
            used = {token for encoding in encodings for token in encoding["input_ids"]}
            pad = next(token for token in range(len(used) + 1) if token not in used)

        def run(batch: list[int]) -> None:
            inputs = classifier_inputs(self.model, self.shape, [encodings[index] for index in batch], pad)
            logits.put(batch, self.model(**inputs).logits)

        config.pad_token_id = pad
        try:
            self._batches([len(encoding["input_ids"]) for encoding in encodings], run, watch)
        finally:
            config.pad_token_id = own_pad
        return logits.array

    @torch.inference_mode()
    def layer_means(self, encodings: Sequence[Encoding]) -> Floats:
        """Each layer's mean state over the real tokens, as text × layer × width."""
        means = _Rows(len(encodings))

        def run(batch: list[int]) -> None:
            inputs = classifier_inputs(self._body, self.shape, [encodings[index] for index in batch], self.pad)
            layers = self._body(**inputs, output_hidden_states=True).hidden_states
            if [layer.shape[1:] for layer in layers] != [(inputs["input_ids"].shape[1], self.shape.width)] * (
                self.shape.layers + 1
            ):
                raise InputError("this model's layers differ in width or length, so they can't be probed alike")
            shares = inputs["attention_mask"] / inputs["attention_mask"].sum(1, keepdim=True)
            means.put(batch, torch.cat([(layer.float() * shares[..., None]).sum(1) for layer in layers], 1))

        self._batches([len(encoding["input_ids"]) for encoding in encodings], run, unwatched)
        return means.array.reshape(len(encodings), -1, self.shape.width)

    @cached_property
    def shares(self) -> bool:
        """Whether this model gives the same states when sequences share their prefixes."""
        if self.shape.family != "decoder" or not accepts(self.model, "position_ids"):
            return False
        return self._agrees(
            lambda sequences, counts, run: shared_passes(
                build_trie(sequences, counts), run, Budget(17), self._key_limit, self.model
            )
        )

    @cached_property
    def pads(self) -> bool:
        """Whether this model gives the same states beside a longer text."""
        return self._agrees(
            lambda sequences, counts, run: plain_passes(
                sequences, counts, run, Budget(1000), self._within_span, self.pad, self.model.device
            )
        )

    @torch.inference_mode()
    def _agrees(self, passes: Callable[[list[Tokens], list[int], Callable[[Pass], None]], Iterable[int]]) -> bool:
        tokens = tuple(5 + 7 * number % 53 for number in range(40))
        branches = [tokens[:6] + tokens[6:20], tokens[:6] + tokens[20:29], tokens[:3] + tokens[30:34], tokens[35:]]
        sequences = [branch[: min(self.shape.window, self.shape.span or self.shape.window)] for branch in branches]
        counts = [len(sequence) for sequence in sequences]
        extra = {"use_cache": False} if self.shape.family == "decoder" else {}
        found = _Rows(sum(counts))

        def run(step: Pass) -> None:
            inputs = {name: value for name, value in step.inputs.items() if extra or name != "use_cache"}
            found.put(step.reads, self._states(inputs).flatten(0, 1)[step.positions])

        try:
            alone = [self._states(padded([sequence], self.pad, self.model.device) | extra)[0] for sequence in sequences]
            sum(passes(sequences, counts, run))
            expected = torch.cat(alone).float().cpu().numpy()
            errors = np.linalg.norm(found.array - expected, axis=1) / np.linalg.norm(expected, axis=1)
        except Exception as error:  # however a model rejects these inputs, it is not to be given them
            if is_out_of_memory(error):
                raise
            return False
        return bool(errors.max() < _TOLERANCE[self.model.dtype])

    @property
    def _key_limit(self) -> int | None:
        """A model that masks by position in the pass, and not by `position_ids`, gets passes too short to be masked."""
        eager = self.model.config._attn_implementation != "sdpa"
        return min(filter(None, [self.shape.span, self.shape.window if eager else None]), default=None)

    def _within_span(self, length: int, longest: int) -> bool:
        return not self.shape.span or (length > self.shape.span) == (longest > self.shape.span)

    def _can_pad(self, length: int, longest: int) -> bool:
        return self._within_span(length, longest) and self.pads

    def _states(self, inputs: dict[str, Any]) -> Tensor:
        states: Tensor = self._body(**inputs)[0]
        return states

    def _run(
        self, sequences: Sequence[Tokens], counts: Sequence[int], run: Callable[[Pass], None], watch: Watch
    ) -> None:
        """Give `run` passes that cover the last `counts` positions of each sequence."""
        limit = min(self.shape.span or self.shape.window, self.shape.window) if self.shares else 0
        owners = np.repeat(np.arange(len(counts)), counts)
        is_shared = np.array([len(sequence) <= limit for sequence in sequences], bool)

        def part(chosen: Any) -> tuple[list[Tokens], list[int], Callable[[Pass], None]]:
            indices, reads = np.flatnonzero(chosen).tolist(), np.flatnonzero(chosen[owners])
            return (
                [sequences[index] for index in indices],
                [counts[index] for index in indices],
                lambda step: run(replace(step, reads=reads[step.reads])),
            )

        (short, short_counts, run_short), (long, long_counts, run_long) = part(is_shared), part(~is_shared)
        trie = build_trie(short, short_counts)
        self.budget.tokens = min(self.budget.tokens, self.shape.window) if short else self.budget.tokens
        with watch(len(trie.tokens) + sum(map(len, set(long))), "tokens") as advance:
            for tokens in chain(
                shared_passes(trie, run_short, self.budget, self._key_limit, self.model),
                plain_passes(long, long_counts, run_long, self.budget, self._can_pad, self.pad, self.model.device),
            ):
                advance(tokens)

    def _batches(self, lengths: Sequence[int], run: Callable[[list[int]], None], watch: Watch) -> None:
        with watch(sum(lengths), "tokens") as advance:
            for tokens in length_batches(lengths, run, self.budget, self._can_pad):
                advance(tokens)

    def _decoded_logprobs(self, continuations: Sequence[Continuation], watch: Watch) -> list[float]:
        """An encoder-decoder encodes each context in a batch once, for all of its options."""
        order = sorted(range(len(continuations)), key=lambda index: continuations[index][0])
        longest_option = max((len(tokens) for _, tokens in continuations), default=0)
        sums = np.full(len(continuations), np.nan)
        device = self.model.device

        def run(batch: list[int]) -> None:
            indices = [order[number] for number in batch]
            contexts = list(dict.fromkeys(continuations[index][0] for index in indices))
            rows = [contexts.index(continuations[index][0]) for index in indices]
            inputs = padded(contexts, self.pad, device)
            options = padded([continuations[index][1] for index in indices], self.pad, device)
            logits = self.model(
                encoder_outputs=(self._states(inputs)[rows],),
                attention_mask=inputs["attention_mask"][rows],
                labels=options["input_ids"],
                use_cache=False,
            ).logits
            chosen = logits.float().log_softmax(-1).gather(-1, options["input_ids"][..., None])[..., 0]
            sums[indices] = (chosen.cpu().double() * options["attention_mask"].cpu()).sum(1).numpy()

        self._batches([len(continuations[index][0]) + longest_option for index in order], run, watch)
        values: list[float] = sums.tolist()
        return values


class _Rows:
    """An array that is filled in any order, and learns its width from the first rows."""

    def __init__(self, count: int) -> None:
        self.array: Floats = np.zeros((count, 0), np.float32)

    def put(self, indices: Any, rows: Tensor) -> None:
        if not self.array.shape[1]:
            self.array = np.full((len(self.array), rows.shape[1]), np.nan, np.float32)
        self.array[indices] = rows.float().cpu().numpy()
