"""Where a folder's weights and its configuration disagree, the weights are kept or the folder is refused."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import safetensors
import torch

from harness.backends.local.versions import renamed_weights
from harness.errors import InputError

_LEARNED = re.compile(r"\.weight$|(?<!attn)(?<!attention)\.bias$")
"""Older files also hold masks and tables that were never learned, and a causal mask goes by the name `attn.bias`."""


def bare(model: Any, name: str) -> str:
    """A weight's name whichever version saved it, and without the prefix that a head puts before the body's names."""
    for pattern, own in renamed_weights(model.config).items():
        name = re.sub(pattern, own, name)
    return name.removeprefix(f"{model.base_model_prefix}.")


def refuse_missing(folder: Path, names: Iterable[str]) -> None:
    if missing := sorted(names):
        raise InputError(
            f"{folder} lacks {len(missing)} weights that this method needs, such as {missing[0]}; they would be "
            "random, so check that it is whole, and was saved with this head"
        )


def refuse_unused(folder: Path, model: Any, names: Iterable[str]) -> None:
    """Only the weights of another head may be left over."""
    body = {name for name, _ in model.base_model.named_children()}
    layers = {bare(model, name) for name, layer in model.named_modules() if hasattr(layer, "weight")}
    for name in sorted(names):
        own = bare(model, name)
        if own.partition(".")[0] in body or own.rpartition(".")[0] in layers:
            raise InputError(
                f"{folder} holds the weight {name}, and the model's configuration has no place for it; check that "
                "the two belong together"
            )


def learned(names: Iterable[str]) -> list[str]:
    return [name for name in names if _LEARNED.search(name)]


def refuse_two_versions(folder: Path) -> None:
    """Saving in shards leaves an earlier single file in place, and that is the one which transformers loads."""
    if (folder / "model.safetensors").is_file() and (folder / "model.safetensors.index.json").is_file():
        raise InputError(f"{folder} holds model.safetensors and also shards; remove whichever is the older model")


def untie_distinct(folder: Path, model: Any, trusted: bool) -> None:
    """Give tied weights their own values if the folder has different ones, as it does after an adapter is merged."""
    names: dict[torch.nn.Parameter, list[str]] = {}
    for name, weight in model.named_parameters(remove_duplicate=False):
        names.setdefault(weight, []).append(name)
    shared = [group for group in names.values() if len(group) > 1]
    saved = _read(folder, model, {bare(model, name) for group in shared for name in group}, trusted)
    for group in shared:
        weight = model.get_parameter(group[0])
        values = {name: saved[bare(model, name)].to(weight.dtype) for name in group if bare(model, name) in saved}
        if len(values) < 2 or any(value.shape != weight.shape for value in values.values()):
            continue
        (_, first), *others = values.items()
        for name, value in others:
            if not torch.equal(value, first):
                weight.data.copy_(first)
                layer, _, attribute = name.rpartition(".")
                setattr(model.get_submodule(layer), attribute, torch.nn.Parameter(value.clone()))


def _read(folder: Path, model: Any, wanted: Collection[str], trusted: bool) -> dict[str, torch.Tensor]:
    found: dict[str, torch.Tensor] = {}
    files = list(folder.glob("model*.safetensors")) or list(folder.glob("pytorch_model*.bin"))
    for file in files if wanted else ():
        if file.suffix == ".bin":
            weights = torch.load(file, map_location="cpu", weights_only=not trusted)
            found |= {bare(model, name): weights[name] for name in weights if bare(model, name) in wanted}
        else:
            with safetensors.safe_open(file, "pt") as stored:
                names = [name for name in stored.keys() if bare(model, name) in wanted]  # noqa: SIM118
                found |= {bare(model, name): stored.get_tensor(name) for name in names}
    return found
