"""A model's architecture without its trained weights."""

import shutil
from pathlib import Path

from filelock import FileLock

from harness.files import cache_root, mark_used
from harness.models.source import LocalModel, fetch_tokenizer, folder_hash
from harness.models.tokenizer import load_tokenizer


def untrained(model: LocalModel) -> LocalModel:
    """With random weights, saved in the cache so that it is a model folder like any other."""
    folder = cache_root() / "untrained" / model.identity
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.is_dir():
            draft = folder.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            _save(model, draft)
            draft.rename(folder)
    mark_used(folder)
    return LocalModel(model.name, folder_hash(folder), model.dtype, folder)


def count_weights(model: LocalModel) -> int:
    """From its configuration alone."""
    import torch
    import transformers

    from harness.models.loading import loading_errors

    source = fetch_tokenizer(model)
    with loading_errors(source), torch.device("meta"):
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=model.trusted)
        is_decoder = load_tokenizer(model).shape.family == "decoder"
        loader = transformers.AutoModelForCausalLM if is_decoder else transformers.AutoModel
        return int(loader.from_config(config, trust_remote_code=model.trusted).num_parameters())


def _save(model: LocalModel, folder: Path) -> None:
    import torch
    import transformers

    from harness.models.loading import loader_for, loading_errors

    tokenizer, source = load_tokenizer(model), fetch_tokenizer(model)
    family = tokenizer.shape.family
    torch.manual_seed(int(model.identity[:15], 16))
    with loading_errors(source):
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        loader = loader_for(family, "embed" if family == "encoder" else "language")
        loader.from_config(config, dtype=torch.float32).save_pretrained(folder)
    tokenizer.raw.save_pretrained(folder)
