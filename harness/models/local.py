"""The transformers back end: answers requests with weights on this machine."""

import gc
from itertools import islice
from typing import Any

import numpy as np
import torch

from harness.errors import HarnessError
from harness.models.devices import choose_device, describe
from harness.models.engine import Engine
from harness.models.generation import generate
from harness.models.journal import NO_JOURNAL, Journal
from harness.models.loading import load_for_scoring
from harness.models.queries import Batch
from harness.models.requests import Classify, Embed, Generate, Head, Queries, Reply, Request, Score, Watch
from harness.models.source import LocalModel
from harness.models.states import StateFiles
from harness.models.tokenizer import load_tokenizer


class LocalBackend:
    """Keeps the last model loaded, so that consecutive jobs share it."""

    def __init__(self, device: str) -> None:
        self.device = choose_device(device)
        self.device_name = describe(self.device)
        self.parameters = 0
        self._loaded: dict[tuple[str, Head], Engine] = {}

    def unload(self) -> None:
        self._loaded.clear()
        gc.collect()
        torch.cuda.empty_cache()

    def engine(self, model: LocalModel, head: Head) -> Engine:
        if (model.key, head) not in self._loaded:
            self.unload()
            shape = load_tokenizer(model).shape
            weights = load_for_scoring(model, shape.family, head, self.device)
            self._loaded[model.key, head] = Engine(weights, shape)
            self.parameters = weights.num_parameters()
        return self._loaded[model.key, head]

    def answer(self, model: LocalModel, request: Request[Reply], watch: Watch, journal: Journal = NO_JOURNAL) -> Reply:
        engine, tokenizer = self.engine(model, request.HEAD), load_tokenizer(model)
        reply: Any
        if isinstance(request, Generate):
            reply = generate(engine, tokenizer, request, watch, journal)
        elif isinstance(request, Embed):
            reply = _finite(engine.embed(tokenizer.embedded(request), watch, journal, tokenizer.pooling))
        elif isinstance(request, Classify):
            reply = _finite(engine.classify(tokenizer.pairs(request, tokenizer.window), watch, journal))
        elif isinstance(request, Queries):
            batch = Batch(request, tokenizer)
            scores = _finite(engine.logprobs(batch.continuations, watch, journal)) if batch.continuations else []
            texts = [
                generate(engine, tokenizer, ask, watch, journal.part(n)) for n, (*_, ask) in enumerate(batch.writing)
            ]
            reply = [(each, number in batch.truncated) for number, each in enumerate(batch.replies(scores, texts))]
        else:
            assert isinstance(request, Score)
            sums = (total for total, _ in _finite(engine.logprobs(tokenizer.continuations(request), watch, journal)))
            reply = [list(islice(sums, len(options))) for _, options in request.questions]
        typed: Reply = reply
        return typed

    def store_states(self, model: LocalModel, texts: Classify, files: StateFiles, watch: Watch) -> None:
        engine, tokenizer = self.engine(model, "embed"), load_tokenizer(model)
        with watch(files.count, "items") as advance:

            def states(first: int, stop: int) -> Any:
                means = engine.layer_means(tokenizer.probed(Classify(texts.inputs[first:stop]), tokenizer.window))
                advance(stop - first)
                return _finite(means)

            files.write(states)


def _finite(values: Any) -> Any:
    if not np.isfinite(values).all():
        raise HarnessError("the model's output is not a number; its weights are damaged, or its dtype is too narrow")
    return values
