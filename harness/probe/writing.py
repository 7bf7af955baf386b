"""A trained probe on one split: the explanations that it writes, and the bits that the human ones take."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np
import torch

from harness.backends.local.tokenizer import Tokenizer
from harness.backends.requests import Watch
from harness.batching import in_groups
from harness.hashing import digest
from harness.probe.feeds import Material
from harness.probe.fitting import given, item_bits, load_probe
from harness.probe.metrics import ngram_counts
from harness.probe.network import Network
from harness.probe.settings import ProbeSettings
from harness.probe.vocabulary import END, UNKNOWN, tokenise
from harness.results.format import Reading

_ROWS_AT_ONCE = 256


@torch.no_grad()
def explain(
    settings: ProbeSettings,
    tokenizer: Tokenizer,
    probe: Path,
    material: Material,
    ids: Sequence[str],
    seed: int,
    device: torch.device,
    watch: Watch,
) -> tuple[list[str], list[Reading]]:
    """What is written depends on the feed alone. The human explanations only measure it."""
    network, vocabulary, usual_length = load_probe(settings, probe)
    network.to(device)
    written: list[str] = []
    with watch(len(ids), "items") as advance:
        for batch in in_groups(list(range(len(ids))), _ROWS_AT_ONCE):
            seeds = [int(digest(seed, ids[index]), 16) for index in batch]
            rows = write(network, given(network, material.feed, batch), settings, usual_length, seeds)
            written += [tokenizer.decode(vocabulary.decode(row)).strip() for row in rows]
            advance(len(batch))
        human = [list(map(vocabulary.encode, item)) for item in tokenise(tokenizer, settings, material.explanations)]
        bits = item_bits(network, material.feed, human)
    return written, [
        Reading(
            bits=round(total, 3),
            tokens=sum(map(len, texts)),
            cut=any(text[-1] != END for text in texts),
            ngrams=ngram_counts(own, references),
        )
        for own, total, texts, references in zip(written, bits, human, material.explanations, strict=True)
    ]


def write(
    network: Network, states: torch.Tensor, settings: ProbeSettings, usual_length: int, seeds: Sequence[int]
) -> list[list[int]]:
    """A row's draws depend on its seed alone. The halves are those of a training explanation's mean length."""
    half, top_k = usual_length // 2, min(settings.top_k, network.output.out_features - 1)
    sampled = {
        "greedy": range(0),
        "top-k": range(settings.max_tokens),
        "top-k-first-half": range(half),
        "top-k-second-half": range(half, settings.max_tokens),
    }[settings.sampling]
    draws = [np.random.default_rng(seed).gumbel(size=(settings.max_tokens, top_k)) for seed in seeds]
    noise = torch.as_tensor(np.array(draws, np.float32), device=states.device)
    written = torch.full((len(states), settings.max_tokens), END, device=states.device)
    rows, memory = torch.arange(len(states), device=states.device), network.start(states)
    tokens = torch.full_like(rows, END)
    for position in range(settings.max_tokens):
        logits, memory = network.step(tokens, memory)
        logits[:, UNKNOWN] = -torch.inf
        top, choices = logits.topk(top_k)
        tokens = choices.gather(1, (top + noise[rows, position] * (position in sampled)).argmax(1, keepdim=True))[:, 0]
        written[rows, position] = tokens
        going = tokens != END
        rows, tokens, memory = rows[going], tokens[going], (memory[0][:, going], memory[1][:, going])
        if not len(rows):
            break
    return [list(takewhile(lambda token: token != END, row)) for row in written.tolist()]
