"""PEFT's adapters: adding, loading and saving one. PEFT changes the model in place, so its wrapper is not kept."""

import copy
import json
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import peft
import torch
from safetensors.torch import load_file, save_file
from transformers.pytorch_utils import Conv1D

from harness.backends.local.adapters.files import PEFT_LABELS, PEFT_WEIGHTS, Adapter
from harness.backends.local.adapters.lora import Lora
from harness.backends.local.weights import bare, refuse_missing, refuse_unused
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
    stored = load_file(adapter.folder / PEFT_WEIGHTS)
    # With resized embeddings, PEFT writes a second copy of a module that it saves whole, and never reads it.
    saved = {
        bare(model, name.removeprefix(_PREFIX)): stored[name] for name in stored if ".modules_to_save." not in name
    }
    if new_modules is not None:
        saved = {name: weight for name, weight in saved.items() if not name.partition(".")[0].endswith(_HEADS)}
    unwrapped = {_WRAPPED.sub("", name): weight for name, weight in saved.items()}
    _resize_embeddings(model, adapter, unwrapped)
    supplied = {name for name in model.state_dict() if bare(model, name) in unwrapped}
    peft.get_peft_model(model, _config(model, adapter, new_modules))
    needed = peft.get_peft_model_state_dict(model, save_embedding_layers=False)
    fresh = tuple(f"{name}." for name in new_modules or ())
    refuse_missing(adapter.folder, (n for n in needed if bare(model, n) not in saved and not n.startswith(fresh)))
    places = {bare(model, name): name for name in [*model.state_dict(), *needed]}
    refuse_unused(adapter.folder, model, saved.keys() - places.keys())
    for name, weight in saved.items():
        if name in places and places[name] in needed and weight.shape != needed[places[name]].shape:
            raise InputError(
                f"{name} of {adapter.folder} has another shape in this model; name the one it was made for"
            )
    peft.set_peft_model_state_dict(model, needed | {places[name]: saved[name] for name in saved if name in places})
    model.weights_of_adapter = {places[name] for name in saved if name in places} - needed.keys()
    return supplied


def _config(model: Any, adapter: Adapter, new_modules: Sequence[str] | None) -> Any:
    config = peft.PeftConfig.from_pretrained(adapter.folder)
    whole = [bare(model, name) for name in config.modules_to_save or ()]
    whole += [*(new_modules or ()), *(_HEADS if adapter.labels else ())]
    config.task_type = config.base_model_name_or_path = None
    config.modules_to_save, config.inference_mode = sorted(set(whole)) or None, new_modules is None
    if not isinstance(config.target_modules, str):
        config.target_modules = {bare(model, name) for name in config.target_modules}
    if model is model.base_model:
        for patterns in (getattr(config, name, {}) for name in ("rank_pattern", "alpha_pattern")):
            patterns |= {bare(model, name.removeprefix("^")): patterns.pop(name) for name in list(patterns)}
    return config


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
