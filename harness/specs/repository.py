"""A model or an adapter, named by its hub id or its folder."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from harness.errors import quote
from harness.specs.base import KeyFault, Portable, Spec, Text, beside, shorthand


def _hub_id_or_folder(value: Any) -> Any:
    if not isinstance(value, str) or not value:
        return value
    if beside(value).is_dir():
        return str(beside(value))
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", value):
        raise ValueError(f"{quote(value)} is not a hub id and there is no folder {beside(value)}; check the path")
    return value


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


NamedRepository = Annotated[Repository, BeforeValidator(shorthand("name"))]
