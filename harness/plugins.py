"""The tables of what can be named in a YAML file. Only an installed package can add to one, through an entry point."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Generic, TypeVar

from harness.errors import InputError
from harness.hashing import file_sha256, source_hash

T = TypeVar("T")
GROUPS = ("harness.kinds", "harness.methods", "harness.backends")


@dataclass(frozen=True)
class Registry(Generic[T]):
    """Names with their import strings, so that a class is imported only when it is named."""

    own: Mapping[str, str]
    group: str | None = None

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.own, *_installed(self.group)]))

    def __contains__(self, name: object) -> bool:
        return name in self.own or name in _installed(self.group)

    def get(self, name: str) -> type[T] | None:
        """None if its plug-in is missing or broken."""
        try:
            return self.load(name) if name in self else None
        except InputError:
            return None

    def load(self, name: str) -> type[T]:
        target = self.own.get(name) or _installed(self.group)[name]
        try:
            found: type[T] = resolve_name(target)
        except Exception as error:
            if name in self.own:
                raise
            raise InputError(
                f'the plug-in "{name}" can\'t be loaded from {target}: {error}; install it again'
            ) from None
        return found


@cache
def _installed(group: str | None) -> dict[str, str]:
    return {entry.name: entry.value for entry in metadata.entry_points(group=group)} if group else {}


def plugin_hashes() -> dict[str, str]:
    """A hash of the code of each package that has a plug-in, since that can change answers as harness's own can."""
    hashes = {}
    for package in {re.split(r"[.:]", target)[0] for group in GROUPS for target in _installed(group).values()}:
        if (spec := find_spec(package)) and spec.origin:
            file = Path(spec.origin)
            hashes[package] = source_hash(file.parent) if spec.submodule_search_locations else file_sha256(file)
    return hashes
