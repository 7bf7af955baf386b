"""The `model` block of a submission: weights that transformers loads, or a model behind the OpenAI API."""

import glob
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, model_validator

from harness.errors import quote
from harness.specs.base import KeyFault, OneOrMore, Portable, Spec, Text, beside, is_unset, shorthand
from harness.specs.sources import WebAddress

_CONFIGS = ("config.json", "adapter_config.json")


def _hub_id_or_folder(value: Any) -> Any:
    if not isinstance(value, str) or not value:
        return value
    if beside(value).is_dir():
        return str(beside(value))
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", value):
        raise ValueError(f"{quote(value)} is not a hub id and there is no folder {beside(value)}; check the path")
    return value


def _folders(pattern: str) -> list[Path]:
    """The folders of models or adapters that a path or glob names, with checkpoint-900 before checkpoint-1000."""
    found = [Path(pattern)] if Path(pattern).is_dir() else map(Path, glob.glob(pattern))  # noqa: PTH207
    return sorted(
        (folder for folder in found if any((folder / name).is_file() for name in _CONFIGS)),
        key=lambda folder: [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(folder))],
    )


def _pattern(value: Any) -> Any:
    if isinstance(value, str) and not _folders(str(beside(value))):
        raise ValueError(f"no folder of a model or adapter matches {beside(value)}; check the path")
    return str(beside(value)) if isinstance(value, str) else value


Dtype = Literal["float32", "bfloat16", "float16"]


class Repository(Spec):
    """A model or an adapter, on the hub or in a folder."""

    name: Annotated[Text, BeforeValidator(_hub_id_or_folder), Portable]
    revision: Text | None = None

    @staticmethod
    def from_argument(name: str | Path, revision: str | None = None) -> "Repository":
        """Read a name that no file holds: a folder, if there is one from the working directory, or else a hub id."""
        folder = Path(name).expanduser()
        return Repository.model_construct(name=str(folder.absolute() if folder.is_dir() else name), revision=revision)

    @property
    def folder(self) -> Path | None:
        return Path(self.name) if Path(self.name).is_absolute() else None

    @model_validator(mode="after")
    def _revision_needs_the_hub(self) -> Self:
        if self.folder and self.revision:
            raise KeyFault(["revision"], f"the folder {self.folder} has no revisions; remove the key")
        return self


class Weights(Repository):
    backend: Literal["transformers"]
    adapter: Annotated[Repository, BeforeValidator(shorthand("name"))] | None = Field(None, exclude_if=is_unset)
    checkpoints: OneOrMore[Annotated[str, BeforeValidator(_pattern), Portable]] = ()
    dtype: Dtype = "float32"
    pretrained: bool = Field(True, exclude_if=lambda value: value)
    trained_on: tuple[str, ...] = ()

    @property
    def checkpoint_folders(self) -> list[Path]:
        return list(dict.fromkeys(folder for pattern in self.checkpoints for folder in _folders(pattern)))

    @model_validator(mode="after")
    def _adapter_or_checkpoints(self) -> Self:
        if self.adapter and self.checkpoints:
            raise KeyFault(["adapter"], "`checkpoints` can be adapters too; keep one of the two keys")
        if not self.pretrained and (self.adapter or self.checkpoints):
            raise KeyFault(["pretrained"], "an `adapter` or `checkpoints` bring trained weights; remove the key")
        return self


class Prices(Spec):
    """US dollars for a million tokens."""

    input: Annotated[float, Field(ge=0)]
    output: Annotated[float, Field(ge=0)] | None = None


class Api(Spec):
    backend: Literal["openai"]
    name: Text
    base_url: WebAddress | None = None
    prices: Prices | None = None
    trained_on: tuple[str, ...] = ()
    context_tokens: Annotated[int, Field(gt=0)] = 8192
    max_completion_tokens: Annotated[int, Field(gt=0)] = 512
    temperature: Annotated[float, Field(ge=0)] | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    reasoning_effort: Text | None = None
    concurrency: Annotated[int, Field(gt=0, le=64)] = 8
    batch_size: Annotated[int, Field(gt=0, le=2048)] = 100

    @model_validator(mode="after")
    def _plain_address(self) -> Self:
        url = urlsplit(self.base_url or "")
        if "@" in url.netloc or url.query or url.fragment:
            raise KeyFault(["base_url"], "it is saved in results, so it can hold no login or query; use OPENAI_API_KEY")
        return self


def _with_backend(value: Any) -> Any:
    value = shorthand("name")(value)
    if isinstance(value, dict):
        if "base_url" in value and "backend" not in value:
            raise KeyFault(["base_url"], "this is for a model behind an API; add `backend: openai`")
        value.setdefault("backend", "transformers")
    return value


Model = Annotated[Weights | Api, Field(discriminator="backend"), BeforeValidator(_with_backend)]
