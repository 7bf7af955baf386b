"""Training a probe, with early stopping on the dev loss."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from harness.allocator import keeping_freed_memory
from harness.backends.local.tokenizer import Tokenizer
from harness.backends.requests import Watch
from harness.batching import in_groups, length_grouped
from harness.errors import HarnessError
from harness.files import replacing, write_atomic
from harness.probe.feeds import Feed, Material
from harness.probe.network import Network
from harness.probe.settings import ProbeSettings
from harness.probe.vocabulary import Vocabulary, tokenise
from harness.training.determinism import load_state, repeatable, reseed, save_state
from harness.training.kernels import speed_up
from harness.types import Tokens

WEIGHTS, DESCRIPTION = "probe.safetensors", "probe.json"
_ROWS_AT_ONCE = 1024
_SCORED_AT_ONCE = 128


def fit(
    settings: ProbeSettings,
    tokenizer: Tokenizer,
    train: Material,
    dev: Material,
    seed: int,
    folder: Path,
    device: torch.device,
    watch: Watch,
) -> list[float]:
    """Write the probe with the best dev loss into `folder`, and return the dev bits a token at each check.

    An epoch takes one explanation of each item, and the next epoch the next. An interrupted run continues from its
    last check.
    """
    tokens = tokenise(tokenizer, settings, train.explanations)
    vocabulary = Vocabulary.of(tokens, settings)
    texts, dev_texts = (
        [list(map(vocabulary.encode, item)) for item in split]
        for split in (tokens, tokenise(tokenizer, settings, dev.explanations))
    )
    del tokens
    layers, width = train.feed.rows([0]).shape[1:]
    usual_length = round(sum(len(item[0]) for item in texts) / len(texts))
    description = {"tokens": vocabulary.tokens, "layers": layers, "width": width, "usual_length": usual_length}
    write_atomic(folder / DESCRIPTION, json.dumps(description))
    with repeatable(device), keeping_freed_memory():
        reseed(seed, "start")
        network = Network(settings, layers, width, len(vocabulary)).to(device)
        if settings.normalise:
            _standardise(network, train.feed, len(texts))
        speed_up(network)
        optimizer = torch.optim.Adam(network.parameters(), settings.learning_rate, fused=True)
        checks: dict[int, float] = {}
        best: dict[str, Any] = {}
        if state := load_state(folder):
            checks, best = state["checks"], state["best"]
            network.load_state_dict(state["weights"])
            optimizer.load_state_dict(state["optimizer"])
        done = max(checks, default=0)
        with watch((settings.epochs - done) * len(texts), "items") as advance:
            for epoch in range(done + 1, settings.epochs + 1):
                if checks and max(checks) - min(checks, key=checks.__getitem__) >= settings.patience:
                    break
                reseed(seed, epoch)
                network.train()
                turn = [item[(epoch - 1 + index) % len(item)] for index, item in enumerate(texts)]
                for batch in length_grouped(list(map(len, turn)), settings.batch_size, seed, epoch):
                    explanations = [turn[index] for index in batch]
                    bits = network.total_bits(given(network, train.feed, batch), explanations)
                    (bits / (usual_length * len(batch))).backward()
                    optimizer.step()
                    optimizer.zero_grad()
                    advance(len(batch))
                if epoch % settings.check_every == 0 or epoch == settings.epochs:
                    loss = _loss(network, dev.feed, dev_texts)
                    if not math.isfinite(loss):
                        raise HarnessError("the probe's loss is not a number; lower its `learning_rate`")
                    if loss < min(checks.values(), default=math.inf):
                        best = {name: weight.cpu().clone() for name, weight in network.state_dict().items()}
                    checks[epoch] = loss
                    progress = {"weights": network.state_dict(), "optimizer": optimizer.state_dict()}
                    save_state(folder, progress | {"checks": checks, "best": best})
    with replacing(folder / WEIGHTS) as temporary:
        save_file(best, temporary)
    return list(checks.values())


def load_probe(settings: ProbeSettings, folder: Path) -> tuple[Network, Vocabulary, int]:
    """With the mean length of the explanations that it was trained on."""
    description = json.loads((folder / DESCRIPTION).read_bytes())
    vocabulary = Vocabulary(description["tokens"], settings.max_tokens)
    network = Network(settings, description["layers"], description["width"], len(vocabulary)).eval()
    network.load_state_dict(load_file(folder / WEIGHTS))
    return network, vocabulary, description["usual_length"]


def stored_loss(settings: ProbeSettings, tokenizer: Tokenizer, dev: Material, folder: Path) -> float:
    network, vocabulary, _ = load_probe(settings, folder)
    texts = [list(map(vocabulary.encode, item)) for item in tokenise(tokenizer, settings, dev.explanations)]
    return _loss(network, dev.feed, texts)


def _loss(network: Network, feed: Feed, texts: Sequence[Sequence[Tokens]]) -> float:
    return sum(item_bits(network, feed, texts)) / sum(len(text) for item in texts for text in item)


def given(network: Network, feed: Feed, indices: Sequence[int]) -> torch.Tensor:
    return torch.as_tensor(feed.rows(indices), device=network.mean.device)


@torch.no_grad()
def item_bits(network: Network, feed: Feed, texts: Sequence[Sequence[Tokens]]) -> list[float]:
    """For each item, the bits that all of its explanations take."""
    network.eval()
    pairs = sorted(((index, text) for index, item in enumerate(texts) for text in item), key=lambda pair: len(pair[1]))
    totals = np.zeros(len(texts))
    for first in range(0, len(pairs), _SCORED_AT_ONCE):
        indices, explanations = zip(*pairs[first : first + _SCORED_AT_ONCE], strict=True)
        np.add.at(totals, list(indices), network.bits(given(network, feed, indices), explanations).cpu().numpy())
    bits: list[float] = totals.tolist()
    return bits


def _standardise(network: Network, feed: Feed, count: int) -> None:
    sums = np.zeros((2, *network.mean.shape))
    for batch in in_groups(list(range(count)), _ROWS_AT_ONCE):
        rows = feed.rows(batch).astype(np.float64)
        sums += rows.sum(0), (rows**2).sum(0)
    mean, square = sums / count
    spread = np.sqrt(np.maximum(square - mean**2, 0))
    network.mean.copy_(torch.as_tensor(mean))
    network.spread.copy_(torch.as_tensor(np.where(spread > 1e-6, spread, 1)))
