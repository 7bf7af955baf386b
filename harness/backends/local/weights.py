"""Where a folder's weights and its configuration disagree, the weights are kept or the folder is refused."""

import re
import zipfile
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import safetensors
import torch

from harness.backends.local.versions import renamed_weights
from harness.errors import InputError

_NEVER_LEARNED = re.compile(
    r"(^|\.)((attn|attention)\.bias|masked_bias|causal_mask|inv_freq|(cos|sin)_cached|(position|token_type)_ids|version"
    r"|embed_positions(\.weights|\._float_tensor)?|_weight)$"
)
"""The masks and tables that older files hold, and DeBERTa's spare copy of its embeddings."""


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


def refuse_unused(folder: Path, model: Any, unused: Iterable[str], stored: Collection[str]) -> None:
    """Only the weights of another head may be left over. `stored` has the names of all weights as they were saved."""
    left = {bare(model, name) for name in unused if not _NEVER_LEARNED.search(name)}
    prefix = body_prefix(model, stored)
    spelled = {bare(model, name): name for name in stored}
    children = {name for name, _ in model.base_model.named_children()}
    layers = {bare(model, name) for name, layer in model.named_modules() if hasattr(layer, "weight")}
    for own in sorted(left):
        name, child = spelled.get(own, own), own.partition(".")[0]
        # Some heads keep their pooler in the body, and T5 keeps its body beside its head.
        is_of_body = name.startswith(prefix) and child not in ("pooler", "lm_head")
        if is_of_body or child in children or own.rpartition(".")[0] in layers:
            raise InputError(
                f"{folder} holds the weight {name}, and the model's configuration has no place for it; check that "
                "the two belong together"
            )


def body_prefix(model: Any, names: Iterable[str]) -> str:
    """What stands before the body's names among these, which is nothing if they were saved without a head."""
    prefix = f"{model.base_model_prefix}."
    return prefix if any(name.startswith(prefix) for name in names) else ""


def refuse_two_versions(folder: Path) -> None:
    """Saving in shards leaves an earlier single file in place, and that is the one which transformers loads."""
    if (folder / "model.safetensors").is_file() and (folder / "model.safetensors.index.json").is_file():
        raise InputError(f"{folder} holds model.safetensors and also shards; remove whichever is the older model")


def untie_distinct(model: Any, stored: Mapping[str, Callable[[], torch.Tensor]]) -> None:
    """Give tied weights their own values if the folder has different ones, as it does after an adapter is merged."""
    names: dict[torch.nn.Parameter, list[str]] = {}
    for name, weight in model.named_parameters(remove_duplicate=False):
        names.setdefault(weight, []).append(name)
    shared = [group for group in names.values() if len(group) > 1]
    saved = {bare(model, name): read for name, read in stored.items()}
    for group in shared:
        weight = model.get_parameter(group[0])
        values = {name: saved[bare(model, name)]().to(weight.dtype) for name in group if bare(model, name) in saved}
        if len(values) < 2 or any(value.shape != weight.shape for value in values.values()):
            continue
        (_, first), *others = values.items()
        for name, value in others:
            if not torch.equal(value, first):
                weight.data.copy_(first)
                layer, _, attribute = name.rpartition(".")
                setattr(model.get_submodule(layer), attribute, torch.nn.Parameter(value.clone()))
    # Resizing or loading it again would tie them. In T5 the setting has a second meaning, so there it stays.
    head = model.get_output_embeddings()
    if head and head.weight is not model.get_input_embeddings().weight and not model.config.is_encoder_decoder:
        model.config.tie_word_embeddings = False


def stored_weights(folder: Path, trusted: bool) -> dict[str, Callable[[], torch.Tensor]]:
    """The name of each weight in a model's files, with the function that reads it."""
    found: dict[str, Callable[[], torch.Tensor]] = {}
    for file in list(folder.glob("model*.safetensors")) or list(folder.glob("pytorch_model*.bin")):
        if file.suffix == ".bin":
            weights = torch.load(file, map_location="cpu", weights_only=not trusted, mmap=zipfile.is_zipfile(file))
            found |= {name: partial(weights.get, name) for name in weights}
        else:
            stored = safetensors.safe_open(file, "pt")
            found |= {name: partial(stored.get_tensor, name) for name in stored.keys()}  # noqa: SIM118
    return found
