"""The code and the libraries that jobs run under. Any change to them may change an answer."""

import contextlib
import platform
from functools import cache
from importlib import metadata

from harness import __version__
from harness.hashing import source_hash
from harness.plugins import plugin_hashes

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
    return found | plugin_hashes()
