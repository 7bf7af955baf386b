"""YAML as plain values that remember their file and line.

Every scalar stays text and the pydantic model gives it its type. So `yes`, `007` and `1e-4` mean what their key says
they mean, and never what YAML 1.1 would guess.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from harness.errors import InputError
from harness.files import decode

MAX_BYTES = 1_000_000
MAX_VALUES = 50_000
MAX_DEPTH = 30


@dataclass(frozen=True)
class Place:
    file: Path
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Scalar(str):
    place: Place


class Block(dict[str, Any]):
    place: Place
    known_keys: Sequence[str] = ()


def read_document(file: Path) -> Block:
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file}: a YAML file can have at most {MAX_BYTES:,} bytes; keep items in a data file")
    return parse_document(decode(file.read_bytes(), str(file)), file)


def parse_document(text: str, file: Path) -> Block:
    try:
        node = yaml.compose(text, Loader=yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"{file}:{line}: not valid YAML: {error.problem}; indent with spaces, and put quotes around text "
            "that holds a colon or a brace"
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{file}:1: not valid YAML: it holds control characters; save it as plain text") from None
    except RecursionError:
        raise InputError(f"{file}:1: values are nested more than {MAX_DEPTH} deep; flatten them") from None
    if not isinstance(node, yaml.MappingNode):
        raise InputError(f'{file}:1: expected lines of the form "key: value"')
    block: Block = _Builder(file).build(node, 0)
    return block


class _Builder:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.values = 0

    def build(self, node: yaml.Node, depth: int) -> Any:
        place = Place(self.file, node.start_mark.line + 1)
        self.values += 1
        if depth > MAX_DEPTH or self.values > MAX_VALUES:
            raise InputError(
                f"{place}: more than {MAX_VALUES:,} values or {MAX_DEPTH} levels, aliases included; simplify the file"
            )
        if isinstance(node, yaml.SequenceNode):
            return [self.build(child, depth + 1) for child in node.value]
        if isinstance(node, yaml.MappingNode):
            return self.block(node, place, depth)
        scalar = Scalar(node.value)
        scalar.place = place
        return scalar

    def block(self, node: yaml.MappingNode, place: Place, depth: int) -> Block:
        block = Block()
        block.place = place
        merged: list[Any] = []
        for key_node, value_node in node.value:
            key, value = self.build(key_node, depth + 1), self.build(value_node, depth + 1)
            if not isinstance(key, Scalar):
                raise InputError(f'{place}: a key must be text; put quotes around a template: "{{{{ ... }}}}"')
            if key in block:
                raise InputError(f'{key.place}: the key "{key}" is there twice; keep one')
            if key == "<<" and isinstance(value, Block):
                merged.extend(value.items())
            else:
                block[key] = None if value_node.tag.endswith(":null") else value
        for key, value in merged:
            block.setdefault(key, value)
        return block


def locate(document: Block, path: Sequence[str | int]) -> tuple[Place, str, Any]:
    """Follow `path` as far as the document has it. Return the place, the dotted key and the value there."""
    place, keys, value = document.place, "", document
    for step in path:
        if isinstance(value, Block) and step in value:
            key = next(key for key in value if key == step)
            place, keys, value = getattr(key, "place", place), f"{keys}.{key}", value[key]
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            keys, value = f"{keys}[{step}]", value[step]
            place = getattr(value, "place", place)
    return place, keys.removeprefix("."), value
