"""The speed table of docs/speed.md: float32, all cores, nothing cached. Loading a model is left out on both sides."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import transformers

from benchmarks import scoring, training
from benchmarks.scoring import Line
from benchmarks.stand_ins import save_stand_in
from benchmarks.workloads import Workloads
from harness.backends.local.devices import choose_device, describe
from harness.backends.local.source import resolve
from harness.specs.repository import Repository

MODELS = {
    "gpt2": "openai-community/gpt2",
    "llama": "HuggingFaceTB/SmolLM2-135M",
    "bert": "google-bert/bert-base-multilingual-cased",
    "masked": "google-bert/bert-base-cased",
}
PARTS = ("gpt2", "llama", "text", "similarity", "arithmetic", "causal-lm", "adapter", "help")


def help_line() -> Line:
    def seconds(module: str) -> float:
        command = [sys.executable, "-m", module, "--help"]
        return scoring.timed(lambda: subprocess.run(command, capture_output=True, check=True))[0]

    ours, theirs = map(min, zip(*((seconds("harness"), seconds("lm_eval")) for _ in range(7)), strict=True))
    return Line("harness --help", "lm_eval --help", ours, theirs, "")


def lines(part: str, options: argparse.Namespace, folder: Path) -> Iterator[Line]:
    if part == "help":
        yield help_line()
        return
    shape = {"llama": "llama", "adapter": "bert", "masked": "masked"}.get(part, "gpt2")
    if options.offline and not (folder / shape).exists():
        save_stand_in(shape, folder / shape)
    name, device = str(folder / shape) if options.offline else MODELS[shape], options.device
    model, loads = resolve(Repository(name=name)), Workloads(options.scale, options.offline)
    if part in ("gpt2", "llama"):
        yield from scoring.against_lm_eval(name, device, loads, options.batch_sizes)
    elif part == "text":
        yield scoring.whole_texts(model, device, loads, options.batch_sizes)
    elif part == "masked":
        yield scoring.against_minicons(model, device, loads)
    elif part == "adapter":
        yield from training.adapter(model, device, loads)
    else:
        measure = {"similarity": scoring.similarity, "arithmetic": scoring.arithmetic, "causal-lm": training.causal_lm}
        yield measure[part](model, device, loads)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=[*PARTS, "masked"], default=PARTS, help="masked needs minicons")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--offline", action="store_true", help="use models with random weights, and generated items")
    parser.add_argument("--scale", type=float, default=1, help="use this many times the items")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[4, 16], help="lm-eval's, to find its best")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine; use one thread with it")
    options = parser.parse_args()
    if options.offline and "masked" in options.parts:
        parser.error("the part masked needs the real model and data; leave out --offline")
    if options.cpu_time:
        scoring.clock = time.process_time
    transformers.logging.set_verbosity_error()
    print(f"On {describe(choose_device(options.device))}\n")
    print("| Part | Work | Against | harness, s | Other, s | Times as fast | Answers |\n|---|---|---|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory() as folder:
        for part in options.parts:
            for line in lines(part, options, Path(folder)):
                figures = f"{line.ours:.2f} | {line.theirs:.2f} | {line.theirs / line.ours:.2f}"
                print(f"| {part} | {line.work} | {line.against} | {figures} | {line.check} |", flush=True)


if __name__ == "__main__":
    main()
