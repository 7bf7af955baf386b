"""Adding, loading and saving an adapter of the adapters library. It only logs a missing weight, so we check."""

import logging
from pathlib import Path
from typing import Any

import torch

from harness.backends.local.adapters.files import INSTALL_ADAPTERS, Adapter, has_adapters_library, read_adapter
from harness.backends.local.weights import refuse_missing
from harness.backends.requests import Head
from harness.errors import InputError, suggest

_ADAPTER_NAME = "harness"
"""adapters finds an adapter's weights by this in their names, so it is no word that a model's own weights have."""


def library() -> Any:
    if not has_adapters_library():
        raise InputError(INSTALL_ADAPTERS)
    import adapters

    logging.getLogger("adapters").setLevel(logging.ERROR)
    return adapters


def _prepare(model: Any) -> None:
    if hasattr(model, "adapters_config"):
        return
    own = set(dict(model.named_parameters(remove_duplicate=False)))
    library().init(model)
    # A weight that it only gives a second name is listed once, under its first.
    if added := [name for name, _ in model.named_parameters() if name not in own]:
        raise InputError(
            f"the adapters library gives a {model.config.model_type} model random weights, such as {added[0]}, so its "
            "scores would not repeat; train the whole model or its head, or use `adapter: {peft: lora}`"
        )


def _check_keeps_positions(model: Any, name: str, head: Head) -> None:
    if head != "classify" and model.adapters_config.match(name, library().PromptTuningConfig):
        raise InputError("prompt tuning shifts every token's position, so it serves classification only")


def add(model: Any, kind: str, head: Head) -> None:
    known = library().ADAPTER_CONFIG_MAP
    for name in (part.partition("[")[0].strip() for part in kind.split("|")):
        if name not in known:
            raise InputError(f'adapters has no kind "{name}"; {suggest(name, known)}')
        if name == "direft":  # Its `subtract_projection` is no field of the config, and so is not saved.
            raise InputError(
                "adapters loads a saved direft as noreft, so its scores would be wrong; use noreft or loreft"
            )
    _prepare(model)
    model.add_adapter(_ADAPTER_NAME, kind, set_active=True)
    _check_keeps_positions(model, _ADAPTER_NAME, head)


def has_flexible_heads(config: Any) -> bool:
    """For older architectures the library has a class that takes named heads. Newer ones keep transformers' own."""
    return type(config) in library().ADAPTER_MODEL_MAPPING


def attach(model: Any, adapter: Adapter, head: Head, with_head: bool) -> set[str]:
    """Load and activate the adapter. Return the names of the model's own weights that it supplies."""
    saved = read_adapter(adapter.folder, adapter.identity)
    head_class, dtype = saved.head_class, model.dtype
    if saved.labels != adapter.labels:
        raise InputError(f"{adapter.folder} has lost its head; remove the folder, and train it again")
    _prepare(model)
    if with_head and not hasattr(model, "heads") and head_class != type(model).__name__:
        raise InputError(
            f"{adapter.folder} has a head for {head_class}, and this needs {type(model).__name__}; save the "
            "adapter from that class, or with `with_head=False`"
        )
    own = set(model.parameters())
    report: dict[str, list[str]] = {}
    name = model.load_adapter(
        str(adapter.folder), with_head=with_head, set_active=True, use_safetensors=True, loading_info=report
    )
    model.set_active_adapters(name)
    refuse_missing(adapter.folder, report["missing_keys"])
    if unused := report["unexpected_keys"]:
        raise InputError(f"the model has no place for {unused[0]} of {adapter.folder}; name the model it was made for")
    _check_keeps_positions(model, name, head)
    # Converting the whole model would also round what it keeps in float32, such as its rotary frequencies.
    for weight in set(model.parameters()) - own:
        weight.data = weight.data.to(dtype)
    is_static_head = with_head and not hasattr(model, "heads")
    return {key for key in model.state_dict() if is_static_head and not key.startswith(f"{model.base_model_prefix}.")}


def save(model: Any, folder: Path, head: Head, base: str) -> None:
    name = model.active_adapters.first()

    def unshare(layer: Any, state: dict[str, torch.Tensor], *others: Any) -> None:
        """Some kinds of adapter have one weight under several names, which safetensors refuses."""
        state.update({key: weight.clone() for key, weight in state.items() if name in key})

    model.config.name_or_path = base
    with model.register_state_dict_post_hook(unshare):
        model.save_adapter(str(folder), name, with_head=head == "classify", use_safetensors=True)
