"""Putting a new or saved adapter into a model. The libraries only log a missing weight, so each is checked."""

import logging
import re
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file

from harness.errors import InputError, first_line, suggest
from harness.models.adapter_files import PEFT_WEIGHTS, Adapter, read_adapter
from harness.models.requests import Head
from harness.models.source import LocalModel, fetch_tokenizer

_ADAPTER_NAME = "harness"
"""adapters finds an adapter's weights by this in their names, so it is no word that a model's own weights have."""


def library() -> Any:
    import adapters

    logging.getLogger("adapters").setLevel(logging.ERROR)
    return adapters


def prepare_for_adapters(model: Any) -> None:
    if hasattr(model, "adapters_config"):
        return
    own = set(dict(model.named_parameters(remove_duplicate=False)))
    library().init(model)
    # A weight that it only gives a second name is listed once, under its first.
    if added := [name for name, _ in model.named_parameters() if name not in own]:
        raise InputError(
            f"the adapters library gives a {model.config.model_type} model random weights, such as {added[0]}, so its "
            "scores would not repeat; train the whole model or its head, or bring a PEFT adapter"
        )


def check_keeps_positions(model: Any, name: str, head: Head) -> None:
    if head != "classify" and model.adapters_config.match(name, library().PromptTuningConfig):
        raise InputError("prompt tuning shifts every token's position, so it serves classification only")


def add_adapter(model: Any, kind: str | None, head: Head) -> None:
    prepare_for_adapters(model)
    model.add_adapter(_ADAPTER_NAME, kind, set_active=True)
    check_keeps_positions(model, _ADAPTER_NAME, head)


def check_adapter(kind: str, source: LocalModel, head: Head) -> int:
    """Its size. It is tried on a model without weights, so that a wrong one is refused before any are downloaded."""
    known = library().ADAPTER_CONFIG_MAP
    for name in (part.partition("[")[0].strip() for part in kind.split("|")):
        if name not in known:
            raise InputError(f'adapters has no kind "{name}"; {suggest(name, known)}')
        if name == "direft":  # its `subtract_projection` is no field of the config, and so is not saved
            raise InputError(
                "adapters loads a saved direft as noreft, so its scores would be wrong; use noreft or loreft"
            )
    config = transformers.AutoConfig.from_pretrained(fetch_tokenizer(source.base), trust_remote_code=source.trusted)
    try:
        with torch.device("meta"):
            model = transformers.AutoModel.from_config(config)
            size = model.num_parameters()
            add_adapter(model, kind, head)
    except (ValueError, TypeError, LookupError, ArithmeticError, AssertionError, AttributeError, RuntimeError) as error:
        raise InputError(f"adapters can't add {kind} to {source.base.name}: {first_line(error)}") from None
    if model.num_parameters() > 2 * size + 10**8:
        raise InputError(f"{kind} would be larger than the model; choose a smaller one")
    return int(model.num_parameters() - size)


def has_flexible_heads(folder: Path) -> bool:
    """For older architectures the library has a class that takes named heads. Newer ones keep transformers' own."""
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    return type(config) in library().ADAPTER_MODEL_MAPPING


def attach(model: Any, adapter: Adapter, head: Head, with_head: bool) -> set[str]:
    """Load and activate the adapter. Return the names of the model's own weights that it supplies."""
    if adapter.library == "peft":
        return _attach_peft(model, adapter)
    saved = read_adapter(adapter.folder, adapter.identity)
    head_class = saved.head_class
    if saved.labels != adapter.labels:
        raise InputError(f"{adapter.folder} has lost its head; remove the folder, and train it again")
    prepare_for_adapters(model)
    if with_head and not hasattr(model, "heads") and head_class != type(model).__name__:
        raise InputError(
            f"{adapter.folder} has a head for {head_class}, and this needs {type(model).__name__}; save the "
            "adapter from that class, or with `with_head=False`"
        )
    report: dict[str, list[str]] = {}
    name = model.load_adapter(
        str(adapter.folder), with_head=with_head, set_active=True, use_safetensors=True, loading_info=report
    )
    model.set_active_adapters(name)
    _check(adapter, report["missing_keys"], report["unexpected_keys"])
    check_keeps_positions(model, name, head)
    is_static_head = with_head and not hasattr(model, "heads")
    return {key for key in model.state_dict() if is_static_head and not key.startswith(f"{model.base_model_prefix}.")}


def _attach_peft(model: Any, adapter: Adapter) -> set[str]:
    """The adapter may have been saved from the same body under another head, so names are matched without prefixes."""
    import peft

    def bare(name: str) -> str:
        return name.removeprefix("base_model.model.").removeprefix(f"{model.base_model_prefix}.")

    saved = {bare(name): weight for name, weight in load_file(adapter.folder / PEFT_WEIGHTS).items()}
    whole = {name: saved.pop(bare(name)) for name in model.state_dict() if bare(name) in saved}
    whole |= {
        name: saved.pop(wrapped)
        for name in model.state_dict()
        if (wrapped := re.sub(r"\.(\w+)$", r".base_layer.\1", bare(name))) in saved
    }
    model.load_state_dict(whole, strict=False)
    config = peft.PeftConfig.from_pretrained(adapter.folder)
    config.task_type = config.modules_to_save = config.base_model_name_or_path = None
    wrapper = peft.get_peft_model(model, config)
    needed = peft.get_peft_model_state_dict(wrapper, save_embedding_layers=False)
    found = {name: saved.pop(bare(name)) for name in needed if bare(name) in saved}
    _check(adapter, [name for name in needed if name not in found], [n for n in saved if re.search(r"\.\d+\.", n)])
    peft.set_peft_model_state_dict(wrapper, found)
    return set(whole)


def _check(adapter: Adapter, missing: list[str], unused: list[str]) -> None:
    if missing:
        raise InputError(
            f"{adapter.folder} lacks {len(missing)} weights, such as {missing[0]}; they would be random, so check that "
            "it is whole, and was made for this model"
        )
    if unused:
        raise InputError(f"the model has no place for {unused[0]} of {adapter.folder}; name the model it was made for")
