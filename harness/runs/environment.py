"""The code and the libraries that jobs run under. Any change to them may change an answer."""

import contextlib
import os
import platform
from collections.abc import Iterator
from functools import cache
from importlib import metadata

from harness import __version__
from harness.hashing import digest, source_hash

IMAGE_VARIABLE = "HARNESS_IMAGE_ID"
_LIBRARIES = (
    "adapters",
    "jinja2",
    "lm-eval",
    "numpy",
    "openai",
    "peft",
    "sacrebleu",
    "safetensors",
    "scikit-learn",
    "scipy",
    "sentencepiece",
    "tokenizers",
    "torch",
    "transformers",
)


def versions(*packages: str) -> dict[str, str]:
    own = {"harness": __version__, "python": platform.python_version()}
    return own | {name: metadata.version(name) for name in packages}


@cache
def installed() -> dict[str, str]:
    """All that can change an answer. Answers don't depend on the device, so neither does this on torch's build."""
    found = {"harness": source_hash(), "python": ".".join(platform.python_version_tuple()[:2])}
    for name in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name).partition("+")[0]
    return found


def environment() -> str:
    """A hash of what jobs run under. An image's id stands for its libraries, so that host and container agree on it."""
    return digest(source_hash(), current_image() or installed())


def current_image() -> str | None:
    return os.environ.get(IMAGE_VARIABLE) or None


@contextlib.contextmanager
def jobs_of_image(image: str | None) -> Iterator[None]:
    """Each image has its own jobs, so a container can't write to others, and a result ran in the image it names."""
    before, os.environ[IMAGE_VARIABLE] = current_image(), image or current_image() or ""
    try:
        yield
    finally:
        os.environ[IMAGE_VARIABLE] = before or ""
