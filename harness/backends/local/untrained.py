"""A model's architecture without its trained weights."""

import shutil
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from harness.backends.local.hub import fetch_tokenizer
from harness.backends.local.model import LocalModel
from harness.backends.local.source import folder_hash
from harness.backends.local.tokenizer import load_config, load_tokenizer
from harness.cache_layout import Area, mark_used
from harness.files import write_atomic
from harness.hashing import digest

_HASH = ".hash"


def untrained(model: LocalModel, seed: int) -> LocalModel:
    """With the seed's random weights, saved in the cache so that it is a model folder like any other."""
    folder = Area.UNTRAINED.path / (digest(model.identity, seed) if seed else model.identity)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if (folder / _HASH).exists() and (folder / _HASH).read_bytes() != folder_hash(folder).encode():
            shutil.rmtree(folder)
        if not folder.is_dir():
            draft = folder.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            _save(model, int(folder.name[:15], 16), draft)
            draft.rename(folder)
        if not (folder / _HASH).exists():
            write_atomic(folder / _HASH, folder_hash(folder))
    mark_used(folder)
    return LocalModel(model.name, folder_hash(folder), model.dtype, folder)


def _save(model: LocalModel, seed: int, folder: Path) -> None:
    import torch
    import transformers

    from harness.backends.local.loading import loader_for, loading_errors

    tokenizer, source = load_tokenizer(model), fetch_tokenizer(model)
    family = tokenizer.profile.family
    torch.manual_seed(seed)
    with loading_errors(source):
        config = load_config(replace(model, trusted=False))
        loader = loader_for(family, "embed" if family == "encoder" else "language")
        network = loader.from_config(config, dtype=torch.float32)
        if family == "encoder" and type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING:
            # The body is drawn first and whole, with the pooler that a masked LM lacks, so that it serves any method.
            body, network = network, loader_for(family, "fill").from_config(config, dtype=torch.float32)
            setattr(network, network.base_model_prefix, body)
            network.tie_weights()
        network.save_pretrained(folder)
    tokenizer.raw.save_pretrained(folder)
