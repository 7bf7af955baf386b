"""Which weights a submission means, pinned to a commit or a hash, and getting them onto this machine."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import errors as hub_errors
from huggingface_hub.utils.tqdm import disable_progress_bars, enable_progress_bars

from harness.errors import HarnessError, InputError, first_line
from harness.files import cache_root, mark_used
from harness.hashing import digest, file_sha256
from harness.models.adapter_files import Adapter, is_adapter, read_adapter
from harness.models.sentence_files import module_folders
from harness.specs.models import Dtype, Repository

_TOKENIZER_FILES = ("*.json", "*.txt", "*.model", "*.jinja", "*.codes")
_ADAPTER_FILES = (*_TOKENIZER_FILES, "*adapter*.safetensors", "*head.safetensors", "pytorch_adapter.bin", "*head.bin")
_VOCABULARIES = ("tokenizer.json", "vocab.*", "*.model")
_NOT_OF_TOKENIZERS = ("config.json", "generation_config.json", "adapter_config.json", "trainer_state.json")
_TRAINER_FILES = ("optimizer.", "scheduler.", "rng_state", "trainer_state.", "training_args.", "README.", ".")


@dataclass(frozen=True)
class LocalModel:
    """Weights that transformers loads on this machine."""

    name: str
    identity: str
    """The hub commit, or the hash of the folder's files."""
    dtype: Dtype = "float32"
    folder: Path | None = None
    tokenizer_of: "LocalModel | None" = None
    """Set for a checkpoint that uses the tokenizer of the model that it was trained from."""
    is_trained_here: bool = False
    """It then has that model's shape too, which is known before it exists."""
    adapter: Adapter | None = None
    labels: tuple[str, ...] | None = None
    """The outputs of its classification head, if that is not its base's."""
    trusted: bool = False
    """Whether its own code and pickled objects may load."""
    max_length: int | None = None
    """A window that is narrower than its own."""

    @property
    def key(self) -> str:
        adapter = [self.adapter.identity] if self.adapter else []
        return digest(self.identity, self.dtype, self.tokenizer_of and self.tokenizer_of.identity, *adapter)

    @property
    def base(self) -> "LocalModel":
        """The model that a submission names, without training or adapter."""
        return self.tokenizer_of or replace(self, adapter=None, labels=None, max_length=None)

    @property
    def described_by(self) -> "LocalModel":
        """The model whose configuration is this one's."""
        return self.base if self.is_trained_here else replace(self, adapter=None, labels=None, max_length=None)

    def checkpoint(self, folder: Path, identity: str, labels: tuple[str, ...]) -> "LocalModel":
        """A checkpoint that a recipe trains from this model."""
        own = LocalModel(str(folder), identity, self.dtype, folder, self.base, labels=labels, trusted=self.trusted)
        return replace(own, is_trained_here=True)

    def adapted(self, adapter: Adapter) -> "LocalModel":
        return replace(self, adapter=adapter, labels=adapter.labels or self.labels)


def folder_hash(folder: Path) -> str:
    if folder.parent.is_relative_to(cache_root()):  # a submission can name a checkpoint where it lies
        mark_used(folder.parent)
    files = [file for file in folder.iterdir() if file.is_file() and not file.name.startswith(_TRAINER_FILES)]
    files += [file for module in module_folders(folder) for file in (folder / module).glob("[!.]*") if file.is_file()]
    return digest({file.relative_to(folder).as_posix(): file_sha256(file) for file in files})


def has_tokenizer(folder: Path) -> bool:
    return any(file.is_file() for pattern in _VOCABULARIES for file in folder.glob(pattern))


def tokenizer_files(folder: Path) -> list[Path]:
    files = (file for pattern in (*_TOKENIZER_FILES, "*.py", "*.spm") for file in folder.glob(pattern))
    return [file for file in files if file.name not in _NOT_OF_TOKENIZERS and file.is_file()]


def resolve_adapter(spec: Repository, model: LocalModel) -> Adapter:
    """Adapters are small, and their files say what labels they have, so they are fetched whole."""
    if spec.folder:
        adapter = read_adapter(spec.folder, folder_hash(spec.folder))
    else:
        with _hub_errors(spec.name):
            commit = Path(hub.hf_hub_download(spec.name, "adapter_config.json", revision=spec.revision)).parent.name
        adapter = read_adapter(_snapshot(LocalModel(spec.name, commit), _ADAPTER_FILES, quiet=True), commit)
    own, given = (name.rpartition("/")[2].casefold() for name in (adapter.made_for or model.name, model.name))
    if own != given and not model.folder:
        raise InputError(
            f"this adapter was trained on {adapter.made_for}, not on {model.name}; name that model, or if you do mean "
            "this one, give it as a folder"
        )
    return adapter


def resolve(spec: Repository, dtype: Dtype = "float32", trusted: bool = False) -> LocalModel:
    """The model without its adapter."""
    if spec.folder:
        if is_adapter(spec.folder):
            raise InputError(f"{spec.folder} holds an adapter; give it as `adapter`, and its model as `name`")
        if not (spec.folder / "config.json").is_file():
            raise InputError(f"{spec.folder} has no config.json; name a folder that save_pretrained wrote")
        return LocalModel(spec.name, folder_hash(spec.folder), dtype, spec.folder, trusted=trusted)
    with _hub_errors(spec.name):
        config = Path(hub.hf_hub_download(spec.name, "config.json", revision=spec.revision))
    return LocalModel(spec.name, config.parent.name, dtype, trusted=trusted)


def fetch_tokenizer(model: LocalModel) -> Path:
    """The folder with the model's configuration and tokenizer. Python files are fetched only if it is trusted."""
    if model.folder:
        return model.folder
    folder = _snapshot(model, (*_TOKENIZER_FILES, "*.py") if model.trusted else _TOKENIZER_FILES, quiet=True)
    for module in module_folders(folder):
        _snapshot(model, (f"{module}/*",), quiet=True, ignored="*/*/*")
    return folder


def fetch_weights(model: LocalModel) -> Path:
    if model.folder:
        return model.folder
    folder = _snapshot(model, ("model*.safetensors", "*.index.json"), quiet=False)
    return folder if any(folder.glob("model*.safetensors")) else _snapshot(model, ("pytorch_model*.bin",), quiet=False)


def has_weights(model: LocalModel) -> bool:
    if model.folder:
        return True
    config = hub.try_to_load_from_cache(model.name, "config.json", revision=model.identity)
    return isinstance(config, str) and any(
        file.suffix in (".safetensors", ".bin") for file in Path(config).parent.iterdir()
    )


def _snapshot(model: LocalModel, patterns: tuple[str, ...], quiet: bool, ignored: str = "*/*") -> Path:
    hide = quiet or has_weights(model) or not os.isatty(2)
    (disable_progress_bars if hide else enable_progress_bars)()
    with _hub_errors(model.name):
        return Path(
            hub.snapshot_download(
                model.name, revision=model.identity, allow_patterns=list(patterns), ignore_patterns=[ignored]
            )
        )


@contextlib.contextmanager
def _hub_errors(name: str) -> Iterator[None]:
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
