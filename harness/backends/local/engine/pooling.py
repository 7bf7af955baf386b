"""From the states of a text's tokens to one vector."""

from collections.abc import Callable
from functools import partial

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from harness.backends.local.sentence_files import Dense, Pooling


def pooler(pooling: Pooling, device: torch.device) -> Callable[[Tensor, Tensor], Tensor]:
    """A function of the states and the attention mask of a batch that is padded on the right."""
    layers = [_dense(layer, device) if layer else partial(nn.functional.normalize, dim=1) for layer in pooling.layers]

    def pool(states: Tensor, mask: Tensor) -> Tensor:
        vectors = torch.cat([_pooled(mode, states, mask[..., None]) for mode in pooling.modes], 1)
        for layer in layers:
            vectors = layer(vectors)
        return vectors[:, : pooling.dimensions]

    return pool


def _pooled(mode: str, states: Tensor, mask: Tensor) -> Tensor:
    if mode == "cls":
        return states[:, 0]
    if mode == "lasttoken":
        return states[torch.arange(len(states), device=states.device), mask.sum((1, 2)) - 1]
    if mode == "max":
        return states.masked_fill(mask == 0, -torch.inf).amax(1)
    weights = mask * mask.cumsum(1) if mode == "weightedmean" else mask
    total = weights.sum(1)
    return (states * weights).sum(1) / (total.sqrt() if mode == "mean_sqrt_len_tokens" else total)


def _dense(layer: Dense, device: torch.device) -> Callable[[Tensor], Tensor]:
    saved = {name: weight.to(device).float() for name, weight in load_file(layer.folder / "model.safetensors").items()}
    activation: Callable[[Tensor], Tensor] = getattr(nn, layer.activation)()
    return lambda vectors: activation(nn.functional.linear(vectors, saved["linear.weight"], saved.get("linear.bias")))
