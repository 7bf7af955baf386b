"""Putting a saved adapter into a model. Both libraries only log a weight that does not arrive, so each is checked."""

import logging
import re
from typing import Any

from safetensors.torch import load_file

from harness.errors import InputError
from harness.models.adapter_files import PEFT_WEIGHTS, Adapter, read_adapter
from harness.models.requests import Head


def library() -> Any:
    import adapters

    logging.getLogger("adapters").setLevel(logging.ERROR)
    return adapters


def prepare_for_adapters(model: Any) -> None:
    if not hasattr(model, "adapters_config"):
        library().init(model)


def check_keeps_positions(model: Any, name: str, head: Head) -> None:
    if head != "classify" and model.adapters_config.match(name, library().PromptTuningConfig):
        raise InputError("prompt tuning shifts every token's position, so it serves classification only")


def attach(model: Any, adapter: Adapter, head: Head, with_head: bool) -> set[str]:
    """Load and activate the adapter. Return the names of the model's own weights that it supplies."""
    if adapter.library == "peft":
        return _attach_peft(model, adapter)
    if read_adapter(adapter.folder, adapter.identity).labels != adapter.labels:
        raise InputError(f"{adapter.folder} has lost its head; remove the folder, and train it again")
    prepare_for_adapters(model)
    if with_head and adapter.head_class and adapter.head_class != type(model).__name__:
        raise InputError(
            f"{adapter.folder} has a head for {adapter.head_class}, and this needs {type(model).__name__}; save the "
            "adapter from that class, or with `with_head=False`"
        )
    report: dict[str, list[str]] = {}
    name = model.load_adapter(
        str(adapter.folder), with_head=with_head, set_active=True, use_safetensors=True, loading_info=report
    )
    model.set_active_adapters(name)
    _check(adapter, report["missing_keys"], report["unexpected_keys"])
    check_keeps_positions(model, name, head)
    return set()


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
