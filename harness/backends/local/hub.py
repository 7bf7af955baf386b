"""Getting a model's files onto this machine."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import huggingface_hub as hub
from huggingface_hub import errors as hub_errors
from huggingface_hub.utils.tqdm import disable_progress_bars, enable_progress_bars

from harness.backends.local.sentence_files import module_folders
from harness.errors import HarnessError, InputError, first_line

if TYPE_CHECKING:
    from harness.backends.local.model import LocalModel

TOKENIZER_FILES = ("*.json", "*.txt", "*.model", "*.jinja", "*.codes")


def fetch_tokenizer(model: "LocalModel") -> Path:
    """The folder with the model's configuration and tokenizer. Python files are fetched only if it is trusted."""
    if model.folder:
        return model.folder
    folder = snapshot(model, (*TOKENIZER_FILES, "*.py") if model.trusted else TOKENIZER_FILES, quiet=True)
    for module in module_folders(folder):
        snapshot(model, (f"{module}/*",), quiet=True, ignored="*/*/*")
    return folder


def fetch_weights(model: "LocalModel") -> Path:
    if model.folder:
        return model.folder
    folder = snapshot(model, ("model*.safetensors", "*.index.json"), quiet=False)
    return folder if any(folder.glob("model*.safetensors")) else snapshot(model, ("pytorch_model*.bin",), quiet=False)


def has_weights(model: "LocalModel") -> bool:
    if model.folder:
        return True
    folder = cached_snapshot(model)
    return folder is not None and any(file.suffix in (".safetensors", ".bin") for file in folder.iterdir())


def cached_snapshot(model: "LocalModel") -> Path | None:
    config = hub.try_to_load_from_cache(model.name, "config.json", revision=model.identity)
    return Path(config).parent if isinstance(config, str) else None


def snapshot(model: "LocalModel", patterns: tuple[str, ...], quiet: bool, ignored: str = "*/*") -> Path:
    hide = quiet or has_weights(model) or not os.isatty(2)
    (disable_progress_bars if hide else enable_progress_bars)()
    with explaining_errors(model.name):
        return Path(
            hub.snapshot_download(
                model.name, revision=model.identity, allow_patterns=list(patterns), ignore_patterns=[ignored]
            )
        )


@contextlib.contextmanager
def explaining_errors(name: str) -> Iterator[None]:
    try:
        yield
    except hub_errors.GatedRepoError:
        raise InputError(f"{name} is gated; accept its terms on huggingface.co, then run `hf auth login`") from None
    except hub_errors.RevisionNotFoundError:
        raise InputError(f"{name} has no such revision; correct or remove `revision`") from None
    except hub_errors.LocalEntryNotFoundError:
        raise HarnessError(
            f"{name} is not on this machine, and the model hub can't be reached or refuses it; check the name and "
            "the network, or give the path of a folder with its files"
        ) from None
    except (hub_errors.RepositoryNotFoundError, hub_errors.EntryNotFoundError, hub_errors.HFValidationError):
        raise InputError(
            f"{name} is neither a folder nor a model on the hub; check its name and revision, or run `hf auth login` "
            "if it is private"
        ) from None
    except OSError as error:
        raise HarnessError(f"could not download {name}: {first_line(error)}") from None
