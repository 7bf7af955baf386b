"""The engine against lm-eval, against one text at a time, and against a plain matrix product."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import torch
import transformers
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from benchmarks.workloads import Pairs, Workloads
from harness.backends.local import tokenizer as tokenizing
from harness.backends.local.backend import LocalBackend
from harness.backends.local.engine.trie import distinct_prefixes
from harness.backends.local.model import LocalModel
from harness.backends.requests import Score, ScoreTexts, unwatched
from harness.integrations.lm_eval_model import HarnessLM
from harness.methods.similarity import Similarity


@dataclass(frozen=True)
class Line:
    work: str
    against: str
    ours: float
    theirs: float
    """Both in seconds."""
    check: str


clock = time.perf_counter
"""`--cpu-time` replaces it."""


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    tokenizing._remembered.cache_clear()
    start = clock()
    outcome = work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return clock() - start, outcome


def agreement(ours: Any, theirs: Any, tolerance: float) -> str:
    gap = float(np.abs(np.subtract(ours, theirs)).max())
    if not gap <= tolerance:
        raise SystemExit(f"the answers differ by {gap:.1e}, which is more than {tolerance:.0e}")
    return f"differ by {gap:.0e}"


def in_turns(
    work: str, rival: str, ours: Callable[[], Any], theirs: Callable[[int], Any], batch_sizes: Sequence[int]
) -> Line:
    """The two take turns, once for each of the rival's batch sizes. Its best time stands against our median."""
    own_times, their_times = [], {}
    for size in batch_sizes:
        seconds, own = timed(ours)
        own_times.append(seconds)
        their_times[size], other = timed(partial(theirs, size))
        check = agreement(own, other, 1e-3)
    best = min(their_times, key=their_times.__getitem__)
    return Line(work, f"{rival}, batch {best}", median(own_times), their_times[best], check)


def ask_lm_eval(model: HFLM, requests: list[Instance], batch_size: int) -> Any:
    model.batch_size_per_gpu = batch_size
    return getattr(model, requests[0].request_type)(requests, disable_tqdm=True)


def against_lm_eval(name: str, device: str, loads: Workloads, batch_sizes: Sequence[int]) -> Iterator[Line]:
    ours, theirs = HarnessLM(name, device), HFLM(name, device=device, dtype="float32")
    works: dict[str, Pairs] = {
        "deduction-choice": loads.choices(),
        "SNLI, the same 5 shots": loads.yes_no(5, 48),
        "SNLI yes/no, zero-shot": loads.yes_no(0, 150),
        "Requests that share nothing": loads.unshared(),
    }
    for work, pairs in works.items():
        requests = [Instance("loglikelihood", {}, pair, 0) for pair in pairs]
        for model in (ours, theirs):
            model.loglikelihood(requests[:2], disable_tqdm=True)
        own, other = partial(ours.loglikelihood, requests, disable_tqdm=True), partial(ask_lm_eval, theirs, requests)
        yield in_turns(f"{work} ({len(pairs):,} requests)", "lm-eval", own, other, batch_sizes)


def whole_texts(model: LocalModel, device: str, loads: Workloads, batch_sizes: Sequence[int]) -> Line:
    """lm-eval does not sort these by length, so it may be fastest with no batches at all."""
    backend, texts = LocalBackend(device), loads.paragraphs()
    requests = [Instance("loglikelihood_rolling", {}, (text,), 0) for text in texts]
    backend.answer(model, ScoreTexts(texts[:1]), unwatched)
    ours = partial(backend.answer, model, ScoreTexts(texts), unwatched)
    theirs = partial(ask_lm_eval, HFLM(model.name, device=device, dtype="float32"), requests)
    return in_turns(f"text ({len(texts)} paragraphs)", "lm-eval", ours, theirs, [1, *batch_sizes])


def against_minicons(model: LocalModel, device: str, loads: Workloads) -> Line:
    from minicons.scorer import MaskedLMScorer

    backend, scorer, texts = LocalBackend(device), MaskedLMScorer(model.name, device), loads.sentences()

    def theirs(size: int) -> list[float]:
        score = partial(scorer.sequence_score, reduction=lambda each: each.sum().item(), PLL_metric="within_word_l2r")
        return [total for first in range(0, len(texts), size) for total in score(texts[first : first + size])]

    backend.answer(model, ScoreTexts(texts[:1]), unwatched)
    ours = partial(backend.answer, model, ScoreTexts(texts), unwatched)
    return in_turns(f"pseudo-log-likelihood ({len(texts)} sentences)", "minicons", ours, theirs, [1, 2, 4, 16])


def similarity(model: LocalModel, device: str, loads: Workloads) -> Line:
    backend, tokenizer = LocalBackend(device), tokenizing.load_tokenizer(model)
    assert backend.engine(model, "embed").shares
    plain = transformers.AutoModel.from_pretrained(model.name).to(backend.device)
    exams, method = loads.statements(), Similarity(name="similarity")

    @torch.inference_mode()
    def one_at_a_time(texts: Sequence[str]) -> Any:
        inputs = (tokenizer.raw(text, return_tensors="pt").to(backend.device) for text in texts)
        return np.array([plain(**each).last_hidden_state[0, -1].cpu().numpy() for each in inputs])

    def scores(embed: Callable[[Any], Any]) -> list[float]:
        jobs = (method.prepare(exam, tokenizer, 0) for exam in exams)
        return [answer.score or 0 for job in jobs for variant in job.read(embed(job.request)) for answer in variant]

    first, own = timed(lambda: scores(lambda request: backend.answer(model, request, unwatched)))
    theirs, other = timed(lambda: scores(lambda request: one_at_a_time(request.texts)))
    second, _ = timed(lambda: scores(lambda request: backend.answer(model, request, unwatched)))
    work = f"similarity on four tasks ({sum(len(exam.items) for exam in exams):,} items)"
    return Line(work, "one text at a time", (first + second) / 2, theirs, agreement(own, other, 5e-6))


def arithmetic(model: LocalModel, device: str, loads: Workloads) -> Line:
    """Useful are the linear layers' products for each distinct token, and the output layer's where it is read."""
    backend, tokenizer = LocalBackend(device), tokenizing.load_tokenizer(model)
    engine = backend.engine(model, "language")
    request = Score([(context, [option]) for context, option in loads.unshared()])
    pairs = tokenizer.continuations(request)
    head = engine.model.get_output_embeddings().weight.numel()
    body = (
        sum(
            w.numel()
            for layer in engine.model.modules()
            if "Embedding" not in type(layer).__name__
            for w in layer.parameters(False)
            if w.dim() == 2
        )
        - head
    )
    operations = 2 * body * distinct_prefixes(c + o[:-1] for c, o in pairs) + 2 * head * sum(len(o) for _, o in pairs)
    size = 2048 if backend.device.type == "cpu" else 8192
    first, second = torch.randn(2, size, size, device=backend.device)
    assert engine.shares
    rate = 2 * size**3 / min(timed(lambda: first @ second)[0] for _ in range(6))
    seconds = median(timed(lambda: backend.answer(model, request, unwatched))[0] for _ in range(2))
    rates = f"{operations / seconds / 1e9:,.0f} against {rate / 1e9:,.0f} GFLOP/s"
    return Line("The engine's useful arithmetic", "a plain matrix product", seconds, operations / rate, rates)
