"""PEFT's adapters: adding, loading and saving one. PEFT changes the model in place, so its wrapper is not kept."""

import copy
import json
import re
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import peft
import torch
from peft.tuners.tuners_utils import check_target_module_exists
from peft.utils.other import get_pattern_key
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from transformers.pytorch_utils import Conv1D

from harness.backends.local.adapters.files import PEFT_LABELS, PEFT_WEIGHTS, Adapter
from harness.backends.local.adapters.lora import Lora
from harness.backends.local.weights import bare, body_prefix, refuse_missing, refuse_unused
from harness.backends.requests import Head
from harness.errors import InputError

_PREFIX = "base_model.model."
_WRAPPED = re.compile(r"\.(base_layer|original_module)(?=\.)")
_HEADS = ("classifier", "score")
"""PEFT keeps a copy of the modules with these names in every adapter for classification."""
_TASKS = {"language": "CAUSAL_LM", "classify": "SEQ_CLS"}

warnings.filterwarnings("ignore", module="peft")


def add(model: Any, spec: Lora, whole: Sequence[str] = ()) -> None:
    """The modules that are named in `whole` are trained and saved in full."""
    # The part of a name after the block's number is the same under any head.
    layers = [name for name, layer in model.base_model.named_modules() if isinstance(layer, torch.nn.Linear | Conv1D)]
    in_blocks = sorted({found[1] for name in layers if (found := re.search(r"\.\d+\.(.+)", name))})
    settings = spec.model_dump(exclude={"peft"}) | {"target_modules": list(spec.target_modules or in_blocks)}
    for name in spec.target_modules or ():
        if not any(f".{own}".endswith(f".{name}") for own, _ in model.named_modules()):
            raise InputError(f'the model has no layer "{name}"; its blocks have {", ".join(in_blocks)}')
    peft.get_peft_model(model, peft.LoraConfig(**settings, modules_to_save=list(whole) or None))


def attach(model: Any, adapter: Adapter, new_modules: Sequence[str] | None = None) -> set[str]:
    """Load the adapter as `PeftModel.from_pretrained` would. Return the model's own weights that it supplies.

    It may have been saved from the same body under another head, so names are matched without their prefixes. To train
    it further, `new_modules` names those that are trained in full, in place of any classification head that it has.
    """
    files = load_file(adapter.folder / PEFT_WEIGHTS)
    stored = {name.removeprefix(_PREFIX): weight for name, weight in _without_copies(files).items()}
    saved = {bare(model, name): weight for name, weight in stored.items()}
    if new_modules is not None:
        saved = {name: weight for name, weight in saved.items() if not name.partition(".")[0].endswith(_HEADS)}
    unwrapped = {_WRAPPED.sub("", name): weight for name, weight in saved.items()}
    _resize_embeddings(model, adapter, unwrapped)
    supplied = {name for name in model.state_dict() if bare(model, name) in unwrapped}
    peft.get_peft_model(model, _config(model, adapter, stored, new_modules))
    needed = _without_copies(peft.get_peft_model_state_dict(model, save_embedding_layers=False))
    fresh = tuple(f"{name}." for name in new_modules or ())
    absent = (name for name in needed if bare(model, name) not in saved and not name.startswith(fresh))
    # `bias: all` asks for the bias of a pooler too, which the adapter's own head may not have had.
    refuse_missing(adapter.folder, (name for name in absent if not name.endswith("pooler.dense.bias")))
    places = {bare(model, name): name for name in [*model.state_dict(), *needed]}
    refuse_unused(adapter.folder, model, saved.keys() - places.keys(), stored)
    for name, weight in saved.items():
        if name in places and places[name] in needed and weight.shape != needed[places[name]].shape:
            raise InputError(
                f"{name} of {adapter.folder} has another shape in this model; name the one it was made for"
            )
    peft.set_peft_model_state_dict(model, needed | {places[name]: saved[name] for name in saved if name in places})
    model.weights_of_adapter = {places[name] for name in saved if name in places} - needed.keys()
    return supplied


def _without_copies(weights: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Of a module that it saves whole, PEFT can list a second copy of the embeddings or biases, and never reads it."""
    return {name: weight for name, weight in weights.items() if ".modules_to_save." not in name}


def _config(model: Any, adapter: Adapter, stored: Collection[str], new_modules: Sequence[str] | None) -> Any:
    config = peft.PeftConfig.from_pretrained(adapter.folder)
    if body_prefix(model, stored) != body_prefix(model, model.state_dict()):
        _name_targets(model, config, stored)
    elif not isinstance(config.target_modules, str):
        config.target_modules = {bare(model, name) for name in config.target_modules}
    whole = [bare(model, name) for name in config.modules_to_save or ()]
    whole += [*(new_modules or ()), *(_HEADS if adapter.labels else ())]
    config.task_type = config.base_model_name_or_path = None
    config.modules_to_save, config.inference_mode = sorted(set(whole)) or None, new_modules is None
    return config


def _name_targets(model: Any, config: Any, stored: Collection[str]) -> None:
    """Replace the patterns, which are about the names that layers had when it was saved, with their names here."""
    then, now = body_prefix(model, stored), body_prefix(model, model.state_dict())
    has_pooler = any("pooler" in name for name in stored)
    layers = (name for name, _ in model.base_model.named_modules() if name and (has_pooler or "pooler" not in name))
    targets = {now + name: then + name for name in layers if check_target_module_exists(config, then + name)}
    for key in ("rank_pattern", "alpha_pattern"):
        if patterns := getattr(config, key, None):
            matched = {own: get_pattern_key(patterns, name) for own, name in targets.items()}
            setattr(config, key, {own: patterns[found] for own, found in matched.items() if found in patterns})
    if getattr(config, "feedforward_modules", None):
        config.target_modules = config.feedforward_modules
        config.feedforward_modules = {own for own, name in targets.items() if check_target_module_exists(config, name)}
    config.target_modules = set(targets)
    config.exclude_modules = config.layers_to_transform = config.layers_pattern = None


def embedding_rows(model: Any, adapter: Adapter) -> int | None:
    """How many tokens the adapter has embeddings for, if it brings them whole. The model needs no weights."""
    own = {bare(model, f"{n}.weight") for n, layer in model.named_modules() if layer is model.get_input_embeddings()}
    with safe_open(adapter.folder / PEFT_WEIGHTS, "pt") as stored:
        names = (n for n in stored.keys() if bare(model, _WRAPPED.sub("", n.removeprefix(_PREFIX))) in own)  # noqa: SIM118
        return max((stored.get_slice(name).get_shape()[0] for name in names), default=None)


def _resize_embeddings(model: Any, adapter: Adapter, saved: dict[str, torch.Tensor]) -> None:
    """An adapter that was trained with added tokens brings the embeddings whole."""
    embeddings = [model.get_input_embeddings(), model.get_output_embeddings()]
    ends = {bare(model, f"{n}.weight"): layer.weight for n, layer in model.named_modules() if layer in embeddings}
    rows = {len(saved[name]) for name in ends if name in saved} - {len(embeddings[0].weight)}
    if rows:
        known = {weight for name, weight in ends.items() if name in saved}
        refuse_missing(adapter.folder, (name for name, weight in ends.items() if weight not in known))
        model.resize_token_embeddings(max(rows), mean_resizing=False)


def save(model: Any, folder: Path, head: Head, labels: Sequence[str], base: str) -> None:
    """As `PeftModel.save_pretrained` would, but always to the same bytes, and without asking the hub about the base."""
    weights = peft.get_peft_model_state_dict(model, save_embedding_layers=False)
    weights |= {name: model.state_dict()[name] for name in getattr(model, "weights_of_adapter", ())}
    config = copy.copy(model.peft_config["default"])
    config.task_type, config.base_model_name_or_path, config.inference_mode = _TASKS.get(head), base, True
    if not isinstance(config.target_modules, str):
        config.target_modules = sorted(config.target_modules)
    config.save_pretrained(str(folder))
    unshared = {_PREFIX + name: weight.contiguous().clone() for name, weight in weights.items()}
    save_file(unshared, folder / PEFT_WEIGHTS, {"format": "pt"})
    if labels:
        (folder / PEFT_LABELS).write_text(json.dumps(labels), encoding="utf-8")
