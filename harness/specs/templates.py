"""Sandboxed Jinja templates. A template computes text from one row or item, and can do nothing else."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any

import jinja2
from jinja2 import meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment
from pydantic import AfterValidator

from harness.errors import suggest

MAX_OUTPUT = 1_000_000
_STATEMENTS = (nodes.Output, nodes.If)
_FILTERS = [
    *("abs", "capitalize", "default", "first", "float", "int", "join", "last", "length", "list", "lower", "max"),
    *("min", "replace", "reverse", "sort", "string", "title", "trim", "upper"),
]
_METHODS = {
    *("count", "endswith", "find", "get", "index", "items", "keys", "lower", "lstrip", "partition", "removeprefix"),
    *("removesuffix", "rpartition", "rsplit", "rstrip", "split", "splitlines", "startswith", "strip", "upper"),
    "values",
}


def _replace(text: Any, old: str, new: str, count: int = -1) -> str:
    _check_length(len(str(text)) + str(text).count(old) * (len(new) - len(old)))
    return str(text).replace(old, new, count)


def _join(parts: Any, separator: str = "") -> str:
    texts = [str(part) for part in parts]
    _check_length(sum(map(len, texts)) + len(texts) * len(separator))
    return separator.join(texts)


def _pluck(records: Any, key: str) -> list[Any]:
    """Jinja's own `map` could also apply a filter to each record, and so blow a small value up."""
    return [record[key] for record in records]


def _check_length(length: int) -> None:
    if length > MAX_OUTPUT:
        raise ValueError(f"it gives more than {MAX_OUTPUT:,} characters")


class _Sandbox(ImmutableSandboxedEnvironment):
    """Without loops and without the operations that blow a small value up, a template is quick and small."""

    intercepted_binops = frozenset({"*", "**", "%"})

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if operator == "**" or not (isinstance(left, int | float) and isinstance(right, int | float)):
            raise ValueError("* and % work on numbers only, and ** is not available")
        return super().call_binop(context, operator, left, right)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        return attr in _METHODS

    def wrap_str_format(self, value: Any) -> None:
        """Jinja would let `format` through without asking whether it is safe."""


_ENVIRONMENT = _Sandbox(undefined=jinja2.StrictUndefined, keep_trailing_newline=True, optimized=False)
_ENVIRONMENT.globals.clear()
_ENVIRONMENT.filters = {name: _ENVIRONMENT.filters[name] for name in _FILTERS}
_ENVIRONMENT.filters |= {"replace": _replace, "join": _join, "pluck": _pluck}


class TemplateFault(ValueError):
    """A template is wrong, or fails on one row. The caller knows which file and row to name."""


class Template:
    def __init__(self, source: str) -> None:
        try:
            tree = _ENVIRONMENT.parse(source)
            if any(not isinstance(node, _STATEMENTS) for node in tree.find_all(nodes.Stmt)):
                raise TemplateFault("a template can use {{ ... }} and {% if %} only")
            for used in tree.find_all(nodes.Filter):
                if used.name not in _ENVIRONMENT.filters:
                    raise TemplateFault(f'unknown filter "{used.name}"; {suggest(used.name, _ENVIRONMENT.filters)}')
            self.variables = meta.find_undeclared_variables(tree)
            self._template = _ENVIRONMENT.from_string(source)
            lone = re.fullmatch(r"\{\{((?:(?!\}\}).)*)\}\}", source, re.DOTALL)
            self._expression = lone and _ENVIRONMENT.compile_expression(lone[1].strip("-"), undefined_to_none=False)
        except (jinja2.TemplateError, RecursionError) as error:
            raise TemplateFault(f"the template is not valid Jinja: {error}") from None

    def text(self, values: Mapping[str, Any]) -> str:
        try:
            text = self._template.render(values)
            _check_length(len(text))
        except Exception as error:
            raise TemplateFault(f"the template failed: {error}") from None
        return text

    def value(self, values: Mapping[str, Any]) -> Any:
        """Like `text`, but a template that is one expression keeps its type, so that it can give a list."""
        if not self._expression:
            return self.text(values)
        try:
            value = self._expression(values)
            return str(value) if isinstance(value, jinja2.Undefined) else value
        except Exception as error:
            raise TemplateFault(f"the template failed: {error}") from None


@lru_cache(maxsize=256)
def template(source: str) -> Template:
    return Template(source)


def is_template(source: str) -> bool:
    return "{{" in source or "{%" in source


def _checked(source: str) -> str:
    if is_template(source):
        template(source)
    return source


TemplateText = Annotated[str, AfterValidator(_checked)]
