"""Checkpoints that were trained elsewhere."""

from dataclasses import replace
from pathlib import Path

from harness.backends.base import Model
from harness.backends.local.adapters.files import is_adapter
from harness.backends.local.model import LocalModel
from harness.backends.local.source import has_tokenizer, resolve, resolve_adapter
from harness.backends.local.tokenizer import load_tokenizer
from harness.errors import InputError
from harness.specs.repository import Repository


def resolve_checkpoint(base: Model, folder: Path) -> LocalModel:
    """The folder holds an adapter for the base, or a whole model."""
    assert isinstance(base, LocalModel)
    if is_adapter(folder):
        return base.adapted(resolve_adapter(Repository.from_argument(folder), base))
    model = resolve(Repository.from_argument(folder), base.dtype, base.trusted)
    if has_tokenizer(folder):
        return model
    model = replace(model, tokenizer_of=base)
    rows, tokenizer = load_tokenizer(model).profile.vocabulary, load_tokenizer(base)
    # One more row is taken for a pad token, which no text holds.
    if rows not in (tokenizer.profile.vocabulary, len(tokenizer.raw), len(tokenizer.raw) + 1):
        raise InputError(
            f"{folder} has {rows:,} tokens and no tokenizer, and that of {base.name} has {len(tokenizer.raw):,}; "
            "save its own tokenizer in it"
        )
    return model
