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

from harness.backends.journal import NO_JOURNAL, Journal, Rows
from harness.backends.local.devices import Budget, is_out_of_memory, on_device
from harness.backends.local.engine import paths
from harness.backends.local.engine.attention import can_replace_attention
from harness.backends.local.engine.batching import Pass, accepts, length_batches, padded, plain_passes
from harness.backends.local.engine.calls import classifier_inputs, logits_at, only_at
from harness.backends.local.engine.pooling import pooler
from harness.backends.local.engine.sharing import Walk
from harness.backends.local.engine.trie import Joined, Tree, build_tree, read_sequences
from harness.backends.local.profile import ModelProfile
from harness.backends.local.sentence_files import Pooling
from harness.backends.local.tokenizer import Continuation, Encoding
from harness.backends.requests import Floats, Watch, unwatched
from harness.errors import InputError
from harness.types import Tokens

TOLERANCE = {torch.float32: 2e-5, torch.bfloat16: 5e-2, torch.float16: 1e-2}
_ROUNDING_MARGIN, _MOST_ROUNDING = 10, 1e-2
"""A way is also exact if its error is within this many times the model's own rounding, up to this limit."""
_REUSED_BYTES, _MIN_HEAD_ROWS = 30 * 2**20, 48
"""On the CPU, logits are made in parts, since the system has to hand out the pages of a larger block each time."""


def token_scores(logprobs: Tensor, rows: Any, targets: Any) -> Tensor:
    """Each target's log-probability in its row, and beside it 1 if another token is likelier."""
    rows = on_device(rows, logprobs.device)
    own = logprobs[rows, on_device(targets, logprobs.device)]
    return torch.stack([own, (own < logprobs.amax(-1)[rows]).float()], 1)


def text_scores(tokens: Rows, counts: Any) -> list[tuple[float, bool]]:
    """From `token_scores` of texts with this many tokens: each one's sum, and whether no token had a likelier rival."""
    owners, found = np.repeat(np.arange(len(counts)), counts), tokens.finish().reshape(-1, 2)
    sums, misses = (np.bincount(owners, column, len(counts)) for column in found.T)
    return list(zip(sums.tolist(), (misses == 0).tolist(), strict=True))


def _largest_error(found: Tensor, expected: Tensor) -> float:
    """Of any row, as a share of its length."""
    found, expected = found.float().cpu(), expected.float().cpu()
    return float(((found - expected).norm(dim=-1) / expected.norm(dim=-1)).max())


class Engine:
    def __init__(self, model: Any, profile: ModelProfile, budget: Budget | None = None) -> None:
        self.model, self.profile = model, profile
        self.budget = budget or Budget.of(model)
        self._body = model.base_model.get_encoder() if profile.family == "encoder-decoder" else model.base_model
        pad = getattr(model.config.get_text_config(), "pad_token_id", None)
        self.pad = pad if isinstance(pad, int) and pad >= 0 else 0
        self.paths: set[str] = set()
        """The ways that it has taken."""
        self.agreed: dict[object, bool] = {}
        """Which ways of generating were found to be exact."""

    @torch.inference_mode()
    def logprobs(
        self, continuations: Sequence[Continuation], watch: Watch = unwatched, journal: Journal = NO_JOURNAL
    ) -> list[tuple[float, bool]]:
        """Each continuation's summed log-probability after its context, and whether it is the greedy one."""
        counts = [len(tokens) for _, tokens in continuations]
        targets = np.fromiter(chain.from_iterable(tokens for _, tokens in continuations), np.int64)
        values = Rows(len(targets), journal)

        def read(logits: Tensor, rows: Any, reads: Any) -> None:
            # lm-eval uses this operator too. Its rounding, up to 1e-5 a token, adds up over a long text.
            logits = logits.float().contiguous()
            values.put(reads, token_scores(torch.log_softmax(logits, -1, out=logits), rows, targets[reads]))

        def run(step: Pass) -> None:
            positions, rows = np.unique(step.positions, return_inverse=True)
            if head is None:
                read(logits_at(self.model, step.inputs, positions), rows, step.reads)
                return
            states = self.states(step.inputs).flatten(0, 1)[positions]
            size = max(_MIN_HEAD_ROWS, _REUSED_BYTES // (4 * self.profile.vocabulary or 1))
            for first in range(0, len(positions), size):
                is_own = (first <= rows) & (rows < first + size)
                read(head(states[first : first + size]), rows[is_own] - first, step.reads[is_own])

        if self.profile.family == "encoder-decoder":
            self._decode(continuations, read, values, watch)
        else:
            head = self._plain_head if self.model.device.type == "cpu" else None
            self._run(read_sequences(continuations), counts, run, values, watch)
        return text_scores(values, counts)

    @torch.inference_mode()
    def embed(
        self,
        sequences: Sequence[Tokens],
        watch: Watch = unwatched,
        journal: Journal = NO_JOURNAL,
        pooling: Pooling | None = None,
    ) -> Floats:
        """Unless the model has its own `pooling`, a decoder's last state at the last token, or an encoder's mean."""
        pool = pooler(pooling or Pooling(), self.model.device)
        vectors = Rows(len(sequences), journal)

        def run(step: Pass) -> None:
            vectors.put(
                step.reads, self.states(step.inputs).flatten(0, 1)[on_device(step.positions, self.model.device)]
            )

        def run_batch(batch: list[int]) -> None:
            inputs = padded([sequences[index] for index in batch], self.pad, self.model.device)
            vectors.put(batch, pool(self.states(inputs).float(), inputs["attention_mask"]))

        if self.profile.family == "decoder" and not pooling:
            self._run([(tokens, ()) for tokens in sequences], [1] * len(sequences), run, vectors, watch)
        else:
            self._batches([len(tokens) for tokens in sequences], run_batch, vectors.known, watch)
        return vectors.finish()

    @torch.inference_mode()
    def classify(
        self, encodings: Sequence[Encoding], watch: Watch = unwatched, journal: Journal = NO_JOURNAL
    ) -> Floats:
        logits = Rows(len(encodings), journal)
        config = self.model.config.get_text_config()
        pad, own_pad = self.pad, getattr(config, "pad_token_id", None)
        # A decoder's head reads the last token that is not padding, so no text may hold that token.
        if own_pad is None:
            used = {token for encoding in encodings for token in encoding["input_ids"]}
            pad = next(token for token in range(len(used) + 1) if token not in used)

        def run(batch: list[int]) -> None:
            inputs = classifier_inputs(self.model, self.profile, [encodings[index] for index in batch], pad)
            logits.put(batch, self.model(**inputs).logits)

        config.pad_token_id = pad
        try:
            self._batches([len(encoding["input_ids"]) for encoding in encodings], run, logits.known, watch)
        finally:
            config.pad_token_id = own_pad
        return logits.finish()

    @torch.inference_mode()
    def layer_means(self, encodings: Sequence[Encoding]) -> Floats:
        """Each layer's mean state over the real tokens, as text × layer × width."""
        means = Rows(len(encodings))

        def run(batch: list[int]) -> None:
            inputs = classifier_inputs(self._body, self.profile, [encodings[index] for index in batch], self.pad)
            layers = self._body(**inputs, output_hidden_states=True).hidden_states
            if [layer.shape[1:] for layer in layers] != [(inputs["input_ids"].shape[1], self.profile.width)] * (
                self.profile.layers + 1
            ):
                raise InputError("this model's layers differ in width or length, so they can't be probed alike")
            shares = inputs["attention_mask"] / inputs["attention_mask"].sum(1, keepdim=True)
            means.put(batch, torch.cat([(layer.float() * shares[..., None]).sum(1) for layer in layers], 1))

        self._batches([len(encoding["input_ids"]) for encoding in encodings], run, means.known, unwatched)
        return means.finish().reshape(len(encodings), -1, self.profile.width)

    @cached_property
    def shares(self) -> bool:
        """Whether this model gives the same states when sequences share their prefixes."""
        if self.profile.family != "decoder" or not accepts(self.model, "position_ids"):
            return False
        return self._attends_by_row or self._walk_agrees(by_row=False)

    @cached_property
    def _attends_by_row(self) -> bool:
        """On a GPU, one call for all rows is faster."""
        return self.model.device.type == "cpu" and can_replace_attention(self.model) and self._walk_agrees(by_row=True)

    def _walk_agrees(self, by_row: bool) -> bool:
        def passes(sequences: list[Tokens], counts: list[int], run: Callable[[Pass], None]) -> Iterable[int]:
            tree = build_tree([(tokens, ()) for tokens in sequences], counts)
            return Walk(self.model, tree, 6, self._key_limit, by_row).passes(run, Budget(17))

        return self._agrees(passes)

    def walk(self, tree: Tree) -> Walk:
        return Walk(self.model, tree, self.budget.stretch, self._key_limit, self.shares and self._attends_by_row)

    @cached_property
    def pads(self) -> bool:
        """Whether this model gives the same states beside a longer text."""
        return self._agrees(
            lambda sequences, counts, run: plain_passes(
                sequences, counts, run, Budget(1000), self._within_span, self.pad, self.model.device
            )
        )

    @cached_property
    @torch.inference_mode()
    def last_mlp(self) -> Any:
        """The last block's feed-forward layer, if the states that are read stay the same when it skips the others."""
        layer = next((layer for name, layer in reversed([*self._body.named_modules()]) if name.endswith(".mlp")), None)
        inputs = padded([self.trial_tokens(4)], self.pad, self.model.device) | {"use_cache": False}
        read = [1, 3]

        def both() -> tuple[Tensor, Tensor]:
            with only_at(layer, read):
                found = self.states(inputs)[0, read]
            return found, self.states(inputs)[0, read]

        return layer if self.is_exact(both) else None

    @cached_property
    @torch.inference_mode()
    def _plain_head(self) -> Any:
        """The output layer, if the logits are just what it makes of the body's states."""
        head = self.model.get_output_embeddings()
        inputs = padded([self.trial_tokens(4)], self.pad, self.model.device) | {"use_cache": False}

        def both() -> tuple[Tensor, Tensor]:
            return head(self.states(inputs)), self.model(**inputs).logits

        return head if self.is_exact(both, tolerance=0) else None

    def trial_tokens(self, count: int) -> Tokens:
        """To try a way on. They are all in the vocabulary, since on CUDA any other token would end the process."""
        size = self.profile.vocabulary or 64
        return tuple((5 + 7 * number % 53) % size for number in range(count))

    def is_exact(self, both: Callable[[], tuple[Tensor, Tensor]], tolerance: float | None = None) -> bool:
        """Whether `both` gives like rows: those of a faster way, and those of plain passes."""
        try:
            error = _largest_error(*both())
            if tolerance is not None:
                return error <= tolerance
            is_close = error <= TOLERANCE[self.model.dtype]
            return is_close or (error <= _MOST_ROUNDING and error <= _ROUNDING_MARGIN * self._rounding)
        except Exception as fault:  # However a model rejects a way, it is not to be taken.
            if is_out_of_memory(fault):
                raise
            return False

    @cached_property
    @torch.inference_mode()
    def _rounding(self) -> float:
        """How far the states move when the embeddings move by their last bit.

        Pythia's attention scores are so large that two plain passes differ by more than the usual tolerance.
        """
        tokens = self.trial_tokens(40)[: self.profile.window]
        inputs = padded([tokens], self.pad, self.model.device)
        with self._body.get_input_embeddings().register_forward_hook(
            lambda layer, given, rows: rows.nextafter(2 * rows)
        ):
            moved = self.states(inputs)
        return _largest_error(moved, self.states(inputs))

    @torch.inference_mode()
    def _agrees(self, passes: Callable[[list[Tokens], list[int], Callable[[Pass], None]], Iterable[int]]) -> bool:
        tokens = self.trial_tokens(40)
        branches = [tokens[:6] + tokens[6:20], tokens[:6] + tokens[20:29], tokens[:3] + tokens[30:34], tokens[35:]]
        sequences = [
            branch[: min(self.profile.window, self.profile.span or self.profile.window)] for branch in branches
        ]
        counts = [len(sequence) for sequence in sequences]
        extra = {"use_cache": False} if self.profile.family == "decoder" else {}
        found = Rows(sum(counts))

        def run(step: Pass) -> None:
            inputs = {name: value for name, value in step.inputs.items() if extra or name != "use_cache"}
            found.put(step.reads, self.states(inputs).flatten(0, 1)[step.positions])

        def both() -> tuple[Tensor, Tensor]:
            alone = [self.states(padded([sequence], self.pad, self.model.device) | extra)[0] for sequence in sequences]
            sum(passes(sequences, counts, run))
            return torch.from_numpy(found.finish()), torch.cat(alone)

        return self.is_exact(both)

    @property
    def token_bytes(self) -> int:
        """What a token takes in the key/value cache."""
        config = self.model.config.get_text_config(decoder=True)
        heads = getattr(config, "num_attention_heads", 1)
        width = getattr(config, "head_dim", None) or self.profile.width // heads
        key_heads = getattr(config, "num_key_value_heads", None) or heads
        return max(1, int(2 * self.profile.layers * key_heads * width * self.model.dtype.itemsize))

    @property
    def _key_limit(self) -> int | None:
        """A model that masks by position in the pass, and not by `position_ids`, gets passes too short to be masked."""
        eager = self.model.config._attn_implementation != "sdpa"
        return min(filter(None, [self.profile.span, self.profile.window if eager else None]), default=None)

    def _within_span(self, length: int, longest: int) -> bool:
        return not self.profile.span or (length > self.profile.span) == (longest > self.profile.span)

    def _can_pad(self, length: int, longest: int) -> bool:
        if not self.pads:
            self.paths.add(paths.UNPADDED)
            paths.say_once("padding changes this model's output, so only texts of one length share a batch")
        return self._within_span(length, longest) and self.pads

    def states(self, inputs: dict[str, Any]) -> Tensor:
        states: Tensor = self._body(**inputs)[0]
        return states

    def _run(
        self, sequences: Sequence[Joined], counts: Sequence[int], run: Callable[[Pass], None], rows: Rows, watch: Watch
    ) -> None:
        """Give `run` passes that cover the last `counts` positions of each sequence, unless `rows` has them all."""
        limit = min(self.profile.span or self.profile.window, self.profile.window) if self.shares else 0
        last_mlp = self.last_mlp
        owners = np.repeat(np.arange(len(counts)), counts)
        is_due = np.bincount(owners, ~rows.known, len(counts)) > 0
        is_shared = np.array([len(start) + len(rest) <= limit for start, rest in sequences], bool)

        def trimmed(step: Pass) -> None:
            with only_at(last_mlp, step.positions):
                run(step)

        def part(chosen: Any) -> tuple[list[Joined], list[int], Callable[[Pass], None]]:
            indices, reads = np.flatnonzero(chosen).tolist(), np.flatnonzero(chosen[owners])
            return (
                [sequences[index] for index in indices],
                [counts[index] for index in indices],
                lambda step: trimmed(replace(step, reads=reads[step.reads])),
            )

        short, short_counts, run_short = part(is_due & is_shared)
        parted, long_counts, run_long = part(is_due & ~is_shared)
        long = [start + rest for start, rest in parted]
        tree = build_tree(short, short_counts)
        if is_shared.any():
            self.paths.add(paths.SHARED)
        if not is_shared.all():
            self.paths.add(paths.PLAIN)
            paths.say_unshared(limit)
        with watch(len(tree.tokens) + sum(map(len, set(long))), "tokens") as advance:
            for tokens in chain(
                self.walk(tree).passes(run_short, self.budget),
                plain_passes(long, long_counts, run_long, self.budget, self._can_pad, self.pad, self.model.device),
            ):
                advance(tokens)

    def _batches(self, lengths: Sequence[int], run: Callable[[list[int]], None], done: Any, watch: Watch) -> None:
        self.paths.add(paths.PLAIN)
        due = np.flatnonzero(~done)
        lengths = [lengths[index] for index in due.tolist()]
        with watch(sum(lengths), "tokens") as advance:
            for tokens in length_batches(lengths, lambda batch: run(due[batch].tolist()), self.budget, self._can_pad):
                advance(tokens)

    def _decode(
        self, continuations: Sequence[Continuation], read: Callable[[Tensor, Any, Any], None], rows: Rows, watch: Watch
    ) -> None:
        """An encoder-decoder encodes each context in a batch once, for all of its options."""
        order = sorted(range(len(continuations)), key=lambda index: continuations[index][0])
        firsts = np.cumsum([0, *(len(tokens) for _, tokens in continuations)])
        reads = [np.arange(firsts[index], firsts[index + 1]) for index in order]
        longest_option, device = max(map(len, reads), default=0), self.model.device

        def run(batch: list[int]) -> None:
            contexts, options = zip(*(continuations[order[number]] for number in batch), strict=True)
            distinct = {context: row for row, context in enumerate(dict.fromkeys(contexts))}
            inputs = padded(list(distinct), self.pad, device)
            own = on_device([distinct[context] for context in contexts], device)
            logits = self.model(
                encoder_outputs=(self.states(inputs)[own],),
                attention_mask=inputs["attention_mask"][own],
                labels=padded(options, self.pad, device)["input_ids"],
                use_cache=False,
            ).logits
            real = np.flatnonzero(np.arange(logits.shape[1]) < np.array(list(map(len, options)))[:, None])
            read(logits.flatten(0, 1), real, np.concatenate([reads[number] for number in batch]))

        done = np.array([rows.known[own].all() for own in reads], bool)
        self._batches([len(continuations[index][0]) + longest_option for index in order], run, done, watch)
