"""Finding a YAML file from a path or from the name of a shipped one."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from harness.errors import InputError, quote, suggest
from harness.files import shipped_root
from harness.specs.base import beside
from harness.specs.document import Scalar, read_document
from harness.specs.sources import Corpus

Shelf = Literal["tasks", "submissions", "corpora", "cothought"]


def shipped(shelf: Shelf) -> dict[str, Path]:
    return {path.stem: path for path in sorted((shipped_root() / shelf).glob("*.yaml"), key=lambda path: path.stem)}


def is_yaml(reference: str) -> bool:
    return reference.lower().endswith((".yaml", ".yml"))


def find(shelf: Shelf, reference: str) -> Path:
    """A bare name means the shipped file, whatever lies in the current folder. Anything else is a path."""
    names = shipped(shelf)
    if reference in names:
        return names[reference]
    path = beside(reference) if isinstance(reference, Scalar) else Path(reference).expanduser()
    if path.is_file():
        return path
    if is_yaml(reference) and Path(reference).stem not in names:
        raise InputError(f"there is no file {path}; check the path")
    fix = f'use "{reference}.yaml"' if Path(f"{path}.yaml").is_file() else suggest(Path(reference).stem, names)
    raise InputError(f"{quote(reference)} is neither a file nor one of the shipped {shelf}; {fix}")


def _corpus(value: Any) -> Any:
    """A corpus is written in place, or named: a shipped one, a YAML file, or the text itself as a file or folder."""
    if not isinstance(value, str):
        return value
    if value not in shipped("corpora") and not is_yaml(value) and (beside(value).exists() or {".", "/"} & set(value)):
        return {"path": value}
    try:
        return read_document(find("corpora", value))
    except InputError as error:
        raise ValueError(str(error)) from None


NamedCorpus = Annotated[Corpus, BeforeValidator(_corpus)]
