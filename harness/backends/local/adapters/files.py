"""What an adapter's folder says about it, read without its library."""

import importlib.metadata
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import safetensors

from harness.errors import InputError

INSTALL_ADAPTERS = (
    "this needs the adapters library, which works only with transformers 4.57; install the extra harness[adapters], "
    "as `pip install '.[adapters]'` does in harness's folder, or run with --container, or train `adapter: {peft: lora}`"
)
PEFT_WEIGHTS = "adapter_model.safetensors"
PEFT_LABELS = "labels.json"
"""PEFT saves no names for a head's outputs, so a recipe writes them beside its files."""
_PEFT_KINDS = ("LORA", "IA3")
_PEFT_OUTPUT_LAYER = re.compile(r"\.(classifier|score|out_proj)\.weight$")


@dataclass(frozen=True)
class Adapter:
    folder: Path
    identity: str
    """The hub commit, or the hash of the folder's files."""
    library: Literal["adapters", "peft"] = "adapters"
    labels: tuple[str, ...] = ()
    """The outputs of its classification head, if it has one."""
    head_class: str | None = None
    """The class of model whose head it brings, if any."""
    made_for: str | None = None
    """The hub id of the model that it was trained on, if it says."""


def is_adapter(folder: Path) -> bool:
    return (folder / "adapter_config.json").is_file()


def read_adapter(folder: Path, identity: str) -> Adapter:
    if not is_adapter(folder):
        raise InputError(f"{folder} has no adapter_config.json; name a folder that adapters or PEFT wrote")
    try:
        config = json.loads((folder / "adapter_config.json").read_bytes())
        return (_peft if "peft_type" in config else _adapters)(folder, identity, config)
    except (ValueError, LookupError, AttributeError, TypeError, safetensors.SafetensorError):
        raise InputError(f"{folder} is not a whole adapter of adapters or PEFT; save it again") from None


def _hub_id(name: Any) -> str | None:
    return name if isinstance(name, str) and re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name) else None


def _unnamed(count: int) -> tuple[str, ...]:
    return tuple(f"LABEL_{number}" for number in range(min(count, 10_000)))


def _adapters(folder: Path, identity: str, config: dict[str, Any]) -> Adapter:
    made_for = _hub_id(config["model_name"])
    has_weights = any(folder.glob("*model_head.*"))
    if has_weights != (folder / "head_config.json").is_file():
        lost = "head_config.json" if has_weights else "weights"
        raise InputError(f"{folder} lacks its head's {lost}; save the adapter again, with its head")
    if not has_weights:
        return Adapter(folder, identity, made_for=made_for)
    head = json.loads((folder / "head_config.json").read_bytes())
    settings = head["config"] or head
    if settings.get("head_type") != "classification" and not head["model_class"].endswith("ForSequenceClassification"):
        return Adapter(folder, identity, head_class=head["model_class"], made_for=made_for)
    numbers = settings.get("label2id") or {}
    labels = tuple(sorted(numbers, key=lambda name: int(numbers[name]))) or _unnamed(settings["num_labels"])
    return Adapter(folder, identity, labels=labels, head_class=head["model_class"], made_for=made_for)


def _peft(folder: Path, identity: str, config: dict[str, Any]) -> Adapter:
    """Other kinds need PEFT's own wrapper around each call, and Megatron's names a module to import."""
    if config["peft_type"] not in _PEFT_KINDS or config.get("megatron_config") or config.get("alora_invocation_tokens"):
        raise InputError(f"{folder}: of PEFT's adapters, plain LoRA and IA3 work; merge this one into its model")
    if not (folder / PEFT_WEIGHTS).is_file():
        raise InputError(f"{folder} has no {PEFT_WEIGHTS}; save the adapter again with today's PEFT")
    with safetensors.safe_open(folder / PEFT_WEIGHTS, "numpy") as weights:
        names = filter(_PEFT_OUTPUT_LAYER.search, weights.keys())
        outputs = [weights.get_slice(name).get_shape()[0] for name in names]
    made_for = _hub_id(config.get("base_model_name_or_path"))
    labels = _unnamed(min(outputs, default=0))
    if (folder / PEFT_LABELS).is_file():
        named = json.loads((folder / PEFT_LABELS).read_bytes())
        labels = tuple(map(str, named)) if isinstance(named, list) and len(named) == len(labels) else labels
    return Adapter(folder, identity, "peft", labels, made_for=made_for)


def has_adapters_library() -> bool:
    """A folder of that name in the working directory would import too, so its installation is looked for."""
    return any(importlib.metadata.distributions(name="adapters"))
