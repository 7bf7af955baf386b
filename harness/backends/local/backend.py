"""The transformers back end: answers requests with weights on this machine."""

from itertools import islice
from typing import Any

import numpy as np

from harness.allocator import freeze_libraries
from harness.backends.base import Session
from harness.backends.journal import NO_JOURNAL, Journal
from harness.backends.local.devices import choose_device, describe, release_memory
from harness.backends.local.engine.drafts import NOT_A_NUMBER
from harness.backends.local.engine.generation import generate
from harness.backends.local.engine.masked import MaskedEngine
from harness.backends.local.engine.scoring import Engine
from harness.backends.local.loading import load_for_scoring
from harness.backends.local.model import LocalModel
from harness.backends.local.queries import Batch
from harness.backends.local.tokenizer import Tokenizer, load_tokenizer
from harness.backends.requests import (
    Classify,
    Embed,
    Generate,
    Greedy,
    Head,
    LayerMeans,
    Queries,
    Reply,
    Request,
    Score,
    ScoreTexts,
    Watch,
)
from harness.environment import versions
from harness.errors import HarnessError


class LocalBackend:
    """Keeps the last model loaded, so that consecutive jobs share it."""

    def __init__(self, device: str) -> None:
        freeze_libraries()
        self.device = choose_device(device)
        self.device_name = describe(self.device)
        self.parameters = 0
        self.paths: list[str] = []
        """The ways that its engines have taken."""
        self._loaded: dict[tuple[str, Head], Engine] = {}

    def unload(self) -> None:
        self._loaded.clear()
        release_memory()

    def engine(self, model: LocalModel, head: Head) -> Engine:
        if (model.key, head) not in self._loaded:
            self.unload()
            profile = load_tokenizer(model).profile
            weights = load_for_scoring(model, profile.family, head, self.device)
            self._loaded[model.key, head] = (MaskedEngine if head == "fill" else Engine)(weights, profile)
            self.parameters = weights.num_parameters()
        return self._loaded[model.key, head]

    def answer(self, model: LocalModel, request: Request[Reply], watch: Watch, journal: Journal = NO_JOURNAL) -> Reply:
        tokenizer = load_tokenizer(model)
        engine = self.engine(model, "fill" if tokenizer.masking(request) else request.HEAD)
        engine.paths.clear()
        reply = answer_with(engine, tokenizer, request, watch, journal)
        self.paths += sorted(engine.paths.difference(self.paths))
        return reply


def answer_with(engine: Engine, tokenizer: Tokenizer, request: Request[Reply], watch: Watch, journal: Journal) -> Reply:
    reply: Any
    if isinstance(request, Generate):
        reply = generate(engine, tokenizer, request, watch, journal)
    elif isinstance(request, Embed):
        reply = _finite(engine.embed(tokenizer.embedded(request), watch, journal, tokenizer.pooling))
    elif isinstance(request, Classify):
        reply = _finite(engine.classify(tokenizer.pairs(request, tokenizer.window), watch, journal))
    elif isinstance(request, LayerMeans):
        reply = _finite(engine.layer_means(tokenizer.probed(request, tokenizer.window)))
    elif isinstance(request, Queries):
        batch = Batch(request, tokenizer)
        scores = _finite(engine.logprobs(batch.continuations, watch, journal)) if batch.continuations else []
        texts = [generate(engine, tokenizer, ask, watch, journal.part(n)) for n, (*_, ask) in enumerate(batch.writing)]
        reply = [(each, number in batch.truncated) for number, each in enumerate(batch.replies(scores, texts))]
    elif isinstance(request, ScoreTexts):
        reply = _finite(_text_logprobs(engine, tokenizer, request, watch, journal))
    else:
        assert isinstance(request, Score)
        if isinstance(engine, MaskedEngine):
            scores = engine.pseudo_logprobs(tokenizer.clozes(request), watch, journal)
        else:
            scores = engine.logprobs(tokenizer.continuations(request), watch, journal)
        sums = (Greedy(total) if is_greedy else total for total, is_greedy in _finite(scores))
        reply = [list(islice(sums, len(options))) for _, options in request.questions]
    typed: Reply = reply
    return typed


def backend_of(session: Session, model: LocalModel | None = None) -> LocalBackend:
    """The worker's own, whose device, libraries and paths are noted as the job's."""
    backend = session.keep(LocalBackend, session.device)
    backend.paths = session.usage.paths
    session.usage.device = backend.device_name
    session.usage.versions = versions("torch", "transformers", *(model.libraries if model else ()))
    return backend


def _text_logprobs(
    engine: Engine, tokenizer: Tokenizer, request: ScoreTexts, watch: Watch, journal: Journal
) -> list[float]:
    if isinstance(engine, MaskedEngine):
        return [total for total, _ in engine.pseudo_logprobs(tokenizer.clozes(request), watch, journal)]
    texts = [tokenizer.windows(tokens) for tokens in tokenizer.plain(request.texts)]
    sums = (total for total, _ in engine.logprobs([window for text in texts for window in text], watch, journal))
    return [sum(islice(sums, len(windows)), 0.0) for windows in texts]


def _finite(values: Any) -> Any:
    if not np.isfinite(values).all():
        raise HarnessError(NOT_A_NUMBER)
    return values
