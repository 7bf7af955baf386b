"""The engine against lm-eval, against one text at a time, and against a plain matrix product."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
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
from harness.backends.requests import Score, unwatched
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


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    tokenizing._remembered.cache_clear()
    start = time.perf_counter()
    outcome = work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start, outcome


def agreement(ours: Any, theirs: Any, tolerance: float) -> str:
    gap = float(np.abs(np.subtract(ours, theirs)).max())
    if not gap <= tolerance:
        raise SystemExit(f"the answers differ by {gap:.1e}, which is more than {tolerance:.0e}")
    return f"differ by {gap:.0e}"


def against_lm_eval(name: str, device: str, loads: Workloads, batch_sizes: Sequence[int]) -> Iterator[Line]:
    """The two take turns, once for each of lm-eval's batch sizes. Its best time stands against our median."""
    ours, theirs = HarnessLM(name, device), HFLM(name, device=device, dtype="float32")
    works: dict[str, Pairs] = {
        "deduction-choice": loads.choices(),
        "SNLI, the same 5 shots": loads.yes_no(5, 48),
        "SNLI yes/no, zero-shot": loads.yes_no(0, 150),
        "Requests that share nothing": loads.unshared(),
    }
    for work, pairs in works.items():
        requests = [Instance("loglikelihood", {}, pair, 0) for pair in pairs]
        own_times, their_times = [], {}
        for model in (ours, theirs):
            model.loglikelihood(requests[:2], disable_tqdm=True)
        for size in batch_sizes:
            theirs.batch_size_per_gpu = size
            seconds, own = timed(lambda: ours.loglikelihood(requests, disable_tqdm=True))  # noqa: B023
            own_times.append(seconds)
            their_times[size], other = timed(lambda: theirs.loglikelihood(requests, disable_tqdm=True))  # noqa: B023
            check = agreement(own, other, 1e-3)
        best = min(their_times, key=their_times.__getitem__)
        yield Line(
            f"{work} ({len(pairs):,} requests)", f"lm-eval, batch {best}", median(own_times), their_times[best], check
        )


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
