"""How a folder of sentence-transformers says that its token states become one vector, read without that library."""

import json
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.errors import InputError

_MODES = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
"""Each way of pooling, with the key that older folders have for it, in the order in which those are joined."""
ACTIVATIONS = ("Identity", "Tanh", "ReLU", "GELU", "Sigmoid", "SiLU")


@dataclass(frozen=True)
class Dense:
    folder: Path
    activation: str


@dataclass(frozen=True)
class Pooling:
    modes: tuple[str, ...] = ("mean",)
    layers: tuple[Dense | None, ...] = ()
    """What follows the pooling. None stands for scaling to length 1."""
    prompt: str = ""
    lowercase: bool = False
    max_tokens: int | None = None
    dimensions: int | None = None


def _read(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes()) if file.is_file() else {}
    except ValueError:
        raise InputError(f"{file} is damaged; save the model again") from None


def module_folders(folder: Path) -> list[str]:
    """The names of the folders within a model's that hold its further modules."""
    modules = _read(folder / "modules.json")
    paths = [module.get("path") for module in modules if isinstance(module, dict)]
    return [path for path in paths if isinstance(path, str) and re.fullmatch(r"\w+", path)]


def read_pooling(folder: Path) -> Pooling | None:
    """None for a plain model of transformers."""
    if not (folder / "modules.json").is_file():
        return None
    try:
        return _pooling(folder)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise InputError(
            f"harness can't follow the modules of sentence-transformers in {folder} ({error}); it knows a transformer "
            "and its pooling, followed by Dense and Normalize"
        ) from None


def _pooling(folder: Path) -> Pooling:
    modules = [(module["type"].rpartition(".")[2], module["path"]) for module in _read(folder / "modules.json")]
    if [kind for kind, _ in modules[:2]] != ["Transformer", "Pooling"] or modules[0][1]:
        raise ValueError(f"it has {', '.join(kind for kind, _ in modules)}")
    if [path for _, path in modules[1:]] != module_folders(folder):
        raise ValueError("a module lies outside it")
    pooling = _read(folder / modules[1][1] / "config.json")
    named = pooling.get("pooling_mode") or [mode for mode, key in _MODES.items() if pooling.get(key)]
    modes = (named,) if isinstance(named, str) else tuple(named)
    if not modes or not set(modes) <= _MODES.keys():
        raise ValueError("its way of pooling is missing or unknown")
    whole = _read(folder / "config_sentence_transformers.json")
    first = _read(folder / "sentence_bert_config.json")
    prompt = whole["prompts"][whole["default_prompt_name"]] if whole.get("default_prompt_name") else ""
    if (prompt and not pooling.get("include_prompt", True)) or first.get("processing_kwargs"):
        raise ValueError("it prepares its texts in a way of its own")
    layers = tuple(_layer(kind, folder / path) for kind, path in modules[2:] if kind != "Dropout")
    lowercase, max_tokens = bool(first.get("do_lower_case")), first.get("max_seq_length")
    return Pooling(modes, layers, prompt, lowercase, max_tokens, whole.get("truncate_dim"))


def _layer(kind: str, folder: Path) -> Dense | None:
    if kind == "Normalize":
        return None
    settings = _read(folder / "config.json")
    activation = settings.get("activation_function", "Tanh").rpartition(".")[2]
    reads_sentence = settings.get("module_input_name", "sentence_embedding") == "sentence_embedding"
    if kind != "Dense" or activation not in ACTIVATIONS or not reads_sentence or settings.get("use_residual"):
        raise ValueError(f"it has the module {folder.name}")
    if not (folder / "model.safetensors").is_file():
        raise ValueError(f"{folder.name} has no model.safetensors")
    return Dense(folder, activation)


def copy_pooling(source: Path, target: Path) -> None:
    """So that a trained copy of a model is pooled elsewhere as it is here."""
    if (source / "modules.json").is_file():
        for name in ("modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"):
            if (source / name).is_file():
                shutil.copyfile(source / name, target / name)
        for name in module_folders(source):
            if (source / name).is_dir():
                shutil.copytree(source / name, target / name)
