"""Elaborating SNLI premises with GPT-2: harness against a loop that calls transformers' `generate` for each prompt.

Both sample with top-p 0.9 and stop after the third sentence, by the same rule. Their draws differ, so the speeds are
also given in new tokens a second. Loading the model is left out for both.
"""

import argparse
import time

import torch
import transformers

from harness.backends.local.backend import LocalBackend
from harness.backends.local.source import resolve
from harness.backends.local.spec import LocalSpec
from harness.backends.local.tokenizer import load_tokenizer
from harness.backends.requests import Generate, unwatched
from harness.methods.base import Imagination
from harness.methods.imagination import Elaborate
from harness.tasks.dataset import load_dataset
from harness.tasks.loading import load_task

MODEL = "openai-community/gpt2"


def one_at_a_time(request: Generate) -> tuple[float, list[str]]:
    model, tokenizer = (
        transformers.AutoModelForCausalLM.from_pretrained(MODEL),
        transformers.AutoTokenizer.from_pretrained(MODEL),
    )
    torch.manual_seed(0)

    def reply(prompt: str) -> str:
        inputs = tokenizer(prompt, return_tensors="pt")

        def text(ids: torch.Tensor) -> str:
            return str(tokenizer.decode(ids[0, inputs.input_ids.shape[1] :], skip_special_tokens=True))

        def is_finished(ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            return torch.tensor([bool(request.is_finished and request.is_finished(text(ids)))])

        settings = {"do_sample": True, "top_p": request.top_p, "top_k": 0, "max_new_tokens": request.max_new_tokens}
        return text(model.generate(**inputs, **settings, stopping_criteria=[is_finished]))

    start = time.perf_counter()
    replies = list(map(reply, request.prompts))
    return time.perf_counter() - start, replies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompts", type=int, default=128)
    count = parser.parse_args().prompts
    premises = dict.fromkeys(
        example.item.texts["premise"] for example in load_dataset(load_task("snli")).splits["test"]
    )
    model, backend = resolve(LocalSpec(backend="transformers", name=MODEL)), LocalBackend("cpu")
    tokenizer = load_tokenizer(model)
    request = Elaborate("", model, Imagination(), "snli", tuple(premises)[:count], 3, 0).request()
    backend.engine(model, "language")
    start = time.perf_counter()
    replies = backend.answer(model, request, unwatched)
    runs = {"harness": (time.perf_counter() - start, replies), "generate": one_at_a_time(request)}
    for name, (seconds, texts) in runs.items():
        tokens = sum(map(len, tokenizer.plain(texts)))
        print(
            f"{name}: {len(texts)} prompts, {tokens:,} new tokens in {seconds:.1f} s, {tokens / seconds:.0f} a second"
        )
    print(f"harness is {runs['generate'][0] / runs['harness'][0]:.1f} times as fast")


if __name__ == "__main__":
    main()
