"""Where files live, and the one way to read text and to write safely."""

import logging
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bs4.dammit import UnicodeDammit

from harness.errors import InputError

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # `decode` has its own message

_IN_WHEEL = Path(__file__).parent / "shipped"


def data_folder() -> Path | None:
    """Where the person running keeps data sets that need not be downloaded."""
    folder = os.environ.get("HARNESS_DATA")
    return Path(folder).expanduser().absolute() if folder else None


def shipped_root() -> Path:
    """The folder with the shipped tasks, submissions and results: inside the wheel, or else the checkout."""
    return _IN_WHEEL if _IN_WHEEL.is_dir() else _IN_WHEEL.parent.parent


def published_results() -> Path:
    return shipped_root() / "leaderboard" / "results"


def lacks_dev_predictions(results: Path) -> bool:
    """A wheel holds only the test predictions of the published results."""
    return results.resolve().is_relative_to(_IN_WHEEL.resolve())


def published_folders() -> list[Path]:
    """The results that were published in the current folder, if any, and those that harness ships."""
    own = Path("leaderboard", "results")
    return [own, published_results()] if own.is_dir() else [published_results()]


def result_or_published(folder: Path) -> Path:
    """A bare name that is no folder here means a published submission."""
    if folder.exists() or len(folder.parts) != 1:
        return folder
    return next((results / folder for results in published_folders() if (results / folder).is_dir()), folder)


def relative_path(path: str | Path, folder: str | Path) -> Path:
    """The way from the folder to the path. Windows has none between drives, so there it may be the whole path."""
    try:
        return Path(os.path.relpath(path, folder))
    except ValueError:
        return Path(path).absolute()


def decode(data: bytes, name: str) -> str:
    """UTF-16 if it is so marked, UTF-8 if it is valid, and else Windows-1252."""
    reading = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"])
    text = reading.unicode_markup or ""
    if text and (reading.contains_replacement_characters or "\0" in text):
        raise InputError(f"{name}: this is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
    return text


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary path that takes the place of `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_atomic(path: Path, content: str | bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)
