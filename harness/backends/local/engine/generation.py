"""Generation in batches with a key/value cache. A reply does not depend on which prompts share its batch."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import Cache, DynamicLayer, GenerationConfig

from harness.backends.journal import NO_JOURNAL, Journal
from harness.backends.local.devices import Budget, free_memory, on_device
from harness.backends.local.engine.batching import cache_argument, length_batches, padded
from harness.backends.local.engine.calls import logits_at
from harness.backends.local.engine.sampling import next_tokens
from harness.backends.local.engine.scoring import Engine
from harness.backends.local.tokenizer import Tokenizer
from harness.backends.requests import CutOff, Generate, Watch, unwatched
from harness.errors import HarnessError
from harness.hashing import digest
from harness.types import Tokens

_CPU_LIMITS = 1_500_000_000, 128
"""The bytes of a batch's key/value cache, and its rows."""
_GPU_ROWS = 1024


class _Reply:
    def __init__(
        self,
        prompt: str,
        request: Generate,
        tokenizer: Tokenizer,
        stop_tokens: set[int],
        keep: Callable[[list[int]], None],
    ) -> None:
        self.request, self.tokenizer, self.stop_tokens, self.keep = request, tokenizer, stop_tokens, keep
        self.generator = np.random.default_rng(int(digest(request.seed, prompt), 16))
        self.tokens: list[int] = []
        self.finished = False

    def add(self, token: int) -> None:
        self.finished = token in self.stop_tokens
        if not self.finished:
            self.tokens.append(token)
            is_finished, is_full = self.request.is_finished, len(self.tokens) >= self.request.max_new_tokens
            self.finished = is_full or bool(is_finished and is_finished(self.tokenizer.decode(self.tokens)))
        if self.finished:
            self.keep(self.tokens)


class _ReservedLayer(DynamicLayer):  # type: ignore[misc]
    """A cache layer with room set aside, where transformers' own copies everything for each new token."""

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.capacity = capacity
        self.stores: list[Tensor] = []

    def update(self, key_states: Tensor, value_states: Tensor, *others: Any, **named: Any) -> tuple[Tensor, Tensor]:
        start, states = self.get_seq_length(), (key_states, value_states)
        if not self.stores:
            super().update(key_states, value_states)  # The layer learns its type and device from its first states.
            self.stores = [state.new_empty(*state.shape[:2], self.capacity, state.shape[3]) for state in states]
        for store, state in zip(self.stores, states, strict=True):
            store[: len(state), :, start : start + state.shape[2]] = state
        self.keys, self.values = (store[: len(key_states), :, : start + key_states.shape[2]] for store in self.stores)
        return self.keys, self.values

    def move_rows(self, sources: Tensor, targets: Tensor) -> None:
        for states in (self.keys, self.values):
            states[targets] = states[sources]


@torch.inference_mode()
def generate(
    engine: Engine, tokenizer: Tokenizer, request: Generate, watch: Watch = unwatched, journal: Journal = NO_JOURNAL
) -> list[str]:
    model, profile = engine.model, engine.profile
    prompts = tokenizer.prompts(request)
    stop_tokens = set(
        np.hstack([model.generation_config.eos_token_id, tokenizer.raw.eos_token_id, *request.stop_tokens])
    ) - {None}
    written: dict[int, list[int]] = dict(journal.entries())
    due = [index for index in range(len(prompts)) if index not in written]
    lengths = [len(prompts[index]) + request.max_new_tokens for index in due]
    config = model.config.get_text_config()

    def batchable(length: int) -> bool:
        return engine.shares and length <= min(profile.span or profile.window, profile.window) + 1

    with watch(len(due), "prompts") as advance:

        def keep(index: int, tokens: list[int]) -> None:
            written[index] = tokens
            journal.add([index, tokens])
            advance(1)

        def run(places: list[int]) -> None:
            if not (batch := [due[place] for place in places if due[place] not in written]):
                return
            drafts = [_Reply(request.prompts[i], request, tokenizer, stop_tokens, partial(keep, i)) for i in batch]
            if batchable(lengths[places[0]]):
                _together(engine, [prompts[index] for index in batch], drafts, request)
            else:
                for index, draft in zip(batch, drafts, strict=True):
                    _alone(model, prompts[index], draft, request)

        token_bytes = 2 * config.num_hidden_layers * config.hidden_size * model.dtype.itemsize if engine.shares else 0
        memory, rows = (free_memory(model.device) // 2, _GPU_ROWS) if model.device.type == "cuda" else _CPU_LIMITS
        room = max(1, min(memory // token_bytes, rows * int(np.median(lengths)))) if token_bytes and due else 1
        sum(length_batches(lengths, run, Budget(room), lambda length, longest: batchable(longest)))
    replies = (written[index] for index in range(len(prompts)))
    return [(CutOff if len(tokens) == request.max_new_tokens else str)(tokenizer.decode(tokens)) for tokens in replies]


def _draw(logits: Tensor, drafts: Sequence[_Reply], request: Generate) -> Tensor:
    if logits.isnan().any():
        raise HarnessError("the model's output is not a number; its weights are damaged, or its dtype is too narrow")
    if request.top_p and request.top_k:
        logits = logits.where(logits >= logits.topk(min(request.top_k, logits.shape[1])).values[:, -1:], -torch.inf)
    if request.temperature != 1:
        logits = logits / request.temperature
    tokens = next_tokens(logits, request.top_p, [draft.generator for draft in drafts])
    for draft, token in zip(drafts, tokens.tolist(), strict=True):
        draft.add(token)
    return tokens


def _together(engine: Engine, prompts: list[Tokens], drafts: list[_Reply], request: Generate) -> None:
    inputs = padded(prompts, engine.pad, engine.model.device, left=True)
    ids, mask = inputs["input_ids"], inputs["attention_mask"]
    capacity = ids.shape[1] + request.max_new_tokens
    cache = Cache(layer_class_to_replicate=lambda: _ReservedLayer(capacity))
    drafts, name = list(drafts), cache_argument(engine.model)

    def read(ids: Tensor, mask: Tensor, last: bool) -> Tensor:
        positions = (mask.cumsum(1) - 1).clamp_min(0)[:, -ids.shape[1] :]
        step = {"input_ids": ids, "attention_mask": mask, "position_ids": positions, name: cache}
        return logits_at(engine.model, step | {"use_cache": True}, (np.arange(len(ids) * last) + 1) * ids.shape[1] - 1)

    stride = max(1, engine.budget.tokens // len(ids))
    for start in range(0, ids.shape[1], stride):
        logits = read(ids[:, start : start + stride], mask[:, : start + stride], start + stride >= ids.shape[1])
    while True:
        tokens = _draw(logits, drafts, request)
        going = [row for row, draft in enumerate(drafts) if not draft.finished]
        if not going:
            return
        if gaps := [row for row in range(len(going)) if drafts[row].finished]:  # The last rows take their places.
            sources, targets = on_device([going[-len(gaps) :], gaps], mask.device)
            for layer in cache.layers:
                layer.move_rows(sources, targets)
            tokens[targets], mask[targets] = tokens[sources], mask[sources]
            for gap, source in zip(gaps, going[-len(gaps) :], strict=True):
                drafts[gap] = drafts[source]
        del drafts[len(going) :]
        mask = torch.nn.functional.pad(mask[: len(drafts)], (0, 1), value=1)
        logits = read(tokens[: len(drafts), None], mask, True)


def _alone(model: Any, prompt: Tokens, draft: _Reply, request: Generate) -> None:
    """transformers' own loop, for models with another kind of cache. Only the choice of token is ours."""

    def choose(ids: Tensor, logits: Tensor) -> Tensor:
        return torch.full_like(logits, -torch.inf).scatter_(1, _draw(logits, [draft], request)[:, None], 0.0)

    own = model.generation_config
    # Settings that are only passed to `generate` would be filled up with the model's own, such as its penalties.
    model.generation_config = GenerationConfig(
        max_new_tokens=request.max_new_tokens,
        decoder_start_token_id=own.decoder_start_token_id,
        bos_token_id=own.bos_token_id,
        pad_token_id=0,
    )
    try:
        model.generate(
            **padded([prompt], 0, model.device),
            logits_processor=[choose],
            stopping_criteria=[lambda ids, logits, **_: torch.tensor([draft.finished], device=ids.device)],
        )
    finally:
        model.generation_config = own
