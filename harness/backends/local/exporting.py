"""Writing a checkpoint so that plain transformers reads it as harness does."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import transformers

from harness.backends.local import versions
from harness.backends.local.adapters.files import PEFT_WEIGHTS, Adapter
from harness.backends.local.checkpoints import resized_vocabulary
from harness.backends.local.hub import fetch_tokenizer, fetch_weights
from harness.backends.local.loading import load_base
from harness.backends.local.model import LocalModel
from harness.backends.local.sentence_files import copy_pooling
from harness.backends.local.tokenizer import load_config, load_tokenizer
from harness.errors import InputError

_BASE = "base"
_WEIGHT_FILES = ("model*.safetensors", "pytorch_model*.bin", "*.index.json", "generation_config.json")
_RUNNING = 5 if versions.RUNS_5 else 4


@dataclass(frozen=True)
class Exported:
    """What the code that loads an export has to know."""

    base: str | None
    """The folder in it that holds the adapter's base, if any."""
    version: int | None
    """The major version of transformers that it needs, if it is not right for both."""
    has_general_tokenizer: bool = False
    is_eager: bool = False
    """Whether it has to ask for eager attention."""
    vocabulary: int | None = None
    """The size that the base's embeddings need for the adapter."""


def write_export(source: LocalModel, loader: str, is_named: bool, target: Path) -> Exported:
    """An adapter's base is left out if it `is_named` by the submission, and plain transformers reads it rightly."""
    adapter, folder = source.adapter, fetch_tokenizer(source)
    home = target / _BASE if adapter else target
    saved, saver = versions.saved_config(folder)
    is_eager = versions.needs_eager_attention(saved, saver)
    needs_4 = bool(adapter and adapter.library == "adapters")
    if adapter:
        shutil.copytree(adapter.folder, target)
    is_for_another_version = needs_4 and versions.RUNS_5 and not versions.is_read_alike(saved)
    if is_for_another_version and saver.major >= 5:
        raise InputError(
            "the base of this adapter must be written for transformers 4.57; export with harness[adapters]"
        )
    if is_for_another_version or any(b'"auto_map"' in file.read_bytes() for file in folder.glob("*config.json")):
        # Such a model can't be loaded here, and is right for the version that saved it.
        if not is_named:
            shutil.copytree(folder, home, ignore=shutil.ignore_patterns(".*"))
        base = _BASE if adapter and not is_named else None
        return Exported(base, 4 if needs_4 else max(saver.major, 4), is_eager=is_eager)
    model, missing = load_base(source, getattr(transformers, loader), "float32")
    is_written = not (is_named and _plain_loading_is_right(source, model))
    if is_written:
        _write_model(source, model, missing, home)
        saved, _ = versions.saved_config(home)
    for place in {target, home} if is_written else {target}:
        is_general = versions.write_tokenizer_for_both(load_tokenizer(source).raw, place)
    version = None if is_general and versions.is_read_alike(saved) else _RUNNING
    if not adapter:
        return Exported(None, version, is_general, is_eager)
    _refuse_renamed(adapter, model)
    rows = resized_vocabulary(source.base, adapter)
    return Exported(_BASE if is_written else None, 4 if needs_4 else version, is_general, is_eager, rows)


def _config(source: LocalModel, model: Any) -> Any:
    """As it was read, without the changes that a head or a dtype make, but untied if the weights are."""
    config = load_config(source)
    if getattr(config, "tie_word_embeddings", False):
        config.tie_word_embeddings = model.config.tie_word_embeddings
    return config


def _plain_loading_is_right(source: LocalModel, model: Any) -> bool:
    folder, config = fetch_weights(source), _config(source, model)
    plain = transformers.AutoConfig.from_pretrained(folder)
    plain.name_or_path = config.name_or_path
    may_lack_weights = versions.implied_ties(folder, model) and not getattr(config, "tie_word_embeddings", True)
    return bool(plain.to_dict() == config.to_dict() and not may_lack_weights)


def _write_model(source: LocalModel, model: Any, missing: set[str], target: Path) -> None:
    folder = fetch_weights(source)
    _config(source, model).save_pretrained(target)
    versions.write_rotary_for_both(target)
    copy_pooling(folder, target)
    if versions.is_read_alike(versions.saved_config(target)[0]):
        # The files may hold more than this head loads, so they are kept where they can be.
        for file in (file for pattern in _WEIGHT_FILES for file in folder.glob(pattern)):
            shutil.copyfile(file, target / file.name)
        return
    weights = {name: weight for name, weight in model.state_dict().items() if name not in missing}
    # A bias that two layers share would be saved once, and an untied model would not find it for the other.
    weights |= {name: weight.clone() for name, weight in weights.items() if name.endswith(".bias")}
    model.save_pretrained(target, state_dict=weights)


def _refuse_renamed(adapter: Adapter, model: Any) -> None:
    """PEFT would pass over the weights of a layer that goes by another name in this version."""
    if adapter.library != "peft":
        return
    with safetensors.safe_open(adapter.folder / PEFT_WEIGHTS, "pt") as stored:
        layers = {part for name in stored.keys() for part in name.split(".")}  # noqa: SIM118
    if any(pattern.removeprefix("^") in layers for pattern in versions.renamed_weights(model.config)):
        raise InputError(
            f"this adapter changes a layer that transformers {_RUNNING} names differently; export it with the version "
            "that trained it"
        )
