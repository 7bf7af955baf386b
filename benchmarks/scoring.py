"""harness against lm-eval on a sample of deduction-choice: the time to score it, and whether the scores agree.

Both get the same texts, float32 and all cores. Loading the model is left out for both, and tokenising is counted.
"""

import argparse
import time
from collections.abc import Sequence

import numpy as np

from harness import methods
from harness.data.dataset import load_dataset
from harness.data.splits import shuffled_groups
from harness.models.engine import unwatched
from harness.models.local import LocalBackend
from harness.models.source import resolve
from harness.models.tokenizer import load_tokenizer
from harness.specs.loading import load_task
from harness.specs.methods import Likelihood
from harness.specs.models import Weights
from harness.types import Exam, Item

Timed = tuple[float, list[float]]


def sample(puzzles: int) -> list[Item]:
    """All questions of a seeded draw of puzzles."""
    groups = shuffled_groups(load_dataset(load_task("deduction-choice")).splits["test"], "benchmark")
    return [example.item for group in groups[:puzzles] for example in group]


def with_harness(name: str, items: Sequence[Item]) -> Timed:
    model, backend = resolve(Weights(backend="transformers", name=name)), LocalBackend("cpu")
    backend.engine(model, "language")
    start = time.perf_counter()
    job = methods.prepare(Likelihood(name="likelihood"), Exam("sample", "choice", items), load_tokenizer(model), 0)
    (answers,) = job.read(backend.answer(model, job.request, unwatched))
    return time.perf_counter() - start, [score for answer in answers for score in answer.scores or ()]


def with_lm_eval(name: str, items: Sequence[Item], batch_size: int) -> Timed:
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    model = HFLM(pretrained=name, device="cpu", dtype="float32", batch_size=batch_size)
    pairs = [(item.texts["context"], f" {choice}") for item in items for choice in item.choices]
    start = time.perf_counter()
    replies = model.loglikelihood([Instance("loglikelihood", {}, pair, 0) for pair in pairs], disable_tqdm=True)
    return time.perf_counter() - start, [score for score, _ in replies]


def largest_gap(ours: Sequence[float], theirs: Sequence[float]) -> float:
    return float(np.abs(np.subtract(ours, theirs)).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--puzzles", type=int, default=12)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[1, 4, 16, 32])
    options = parser.parse_args()
    items = sample(options.puzzles)
    seconds, ours = with_harness(options.model, items)
    print(f"{len(items)} questions, {len(ours)} options\nharness: {seconds:.2f} s", flush=True)
    for size in options.batch_sizes:
        their_seconds, theirs = with_lm_eval(options.model, items, size)
        print(
            f"lm-eval, batch size {size}: {their_seconds:.1f} s, {their_seconds / seconds:.1f} times as long; "
            f"scores differ by at most {largest_gap(ours, theirs):.1e}",
            flush=True,
        )


if __name__ == "__main__":
    main()
