"""Checkpoints that were trained elsewhere."""

from dataclasses import replace
from pathlib import Path

from harness.backends.base import Model
from harness.backends.local.adapters.files import Adapter, is_adapter
from harness.backends.local.model import LocalModel
from harness.backends.local.source import has_tokenizer, resolve, resolve_adapter
from harness.backends.local.tokenizer import load_config, load_tokenizer
from harness.errors import InputError
from harness.specs.repository import Repository


def resolve_checkpoint(base: Model, folder: Path) -> LocalModel:
    """The folder holds an adapter for the base, or a whole model."""
    assert isinstance(base, LocalModel)
    if is_adapter(folder):
        return with_adapter(base, Repository.from_argument(folder))
    model = resolve(Repository.from_argument(folder), base.dtype, base.trusted)
    if has_tokenizer(folder):
        return model
    model = replace(model, tokenizer_of=base)
    _check_vocabulary(folder, load_tokenizer(model).profile.vocabulary, base)
    return model


def with_adapter(base: LocalModel, spec: Repository) -> LocalModel:
    adapter = resolve_adapter(spec, base)
    if not has_tokenizer(adapter.folder) and (rows := resized_vocabulary(base, adapter)):
        _check_vocabulary(adapter.folder, rows, base)
    return base.adapted(adapter)


def resized_vocabulary(base: LocalModel, adapter: Adapter) -> int | None:
    """How many tokens the adapter has embeddings for, if that is not the base's number."""
    if adapter.library != "peft":
        return None
    import torch

    from harness.backends.local.adapters.peft_adapters import embedding_rows
    from harness.backends.local.loading import loader_for, loading_errors

    profile = load_tokenizer(base).profile
    loader = loader_for(profile.family, "embed" if profile.family == "encoder" else "language")
    with loading_errors(adapter.folder):
        with torch.device("meta"):
            model = loader.from_config(load_config(base), trust_remote_code=base.trusted)
        rows = embedding_rows(model, adapter)
    return None if rows == profile.vocabulary else rows


def _check_vocabulary(folder: Path, rows: int, base: LocalModel) -> None:
    tokenizer = load_tokenizer(base)
    # One more row is taken for a pad token, which no text holds.
    if rows not in (tokenizer.profile.vocabulary, len(tokenizer.raw), len(tokenizer.raw) + 1):
        raise InputError(
            f"{folder} has {rows:,} tokens and no tokenizer, and that of {base.name} has {len(tokenizer.raw):,}; "
            "save its own tokenizer in it"
        )
