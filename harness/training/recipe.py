"""A stage of a recipe as it is written, which may be a grid of several."""

import itertools
import math
from typing import Annotated, Any, Self

from pydantic import (
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from harness.specs.base import KeyFault, OneOf, Spec
from harness.specs.document import Block
from harness.training.stages.base import STAGES, Stage
from harness.types import Settings

MAX_COMBINATIONS = 256


class Grid(Spec):
    """A stage as it is written. Where it has lists of values, each combination of them is an option."""

    options: tuple[Annotated[Stage, OneOf(STAGES, "stage")], ...]

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, written: Any) -> Any:
        if not isinstance(written, Block):
            return {"options": [written]}
        lists = {key: values for key, values in written.items() if isinstance(values, list) and key != "corpus"}
        for key, values in lists.items():
            if key == "stage" or not values:
                raise KeyFault([key], "write one value here")
        if math.prod(map(len, lists.values())) > MAX_COMBINATIONS:
            raise ValueError(f"its lists have more than {MAX_COMBINATIONS} combinations; shorten them")
        options = [Block(written | dict(zip(lists, each, strict=True))) for each in itertools.product(*lists.values())]
        for option in options:
            option.place = written.place
        written.known_keys = list(
            (STAGES.load(name) if (name := str(written.get("stage"))) in STAGES else Stage).model_fields
        )
        return {"options": options}

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len({option.model_dump_json() for option in self.options}) < len(self.options):
            raise ValueError("a list has one value twice; keep one")
        return self

    @model_serializer(mode="wrap")
    def _as_written(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        dumps = serialize(self)["options"]
        written = dict(dumps[0])
        for key in self.varied:
            values = {getattr(option, key): dump.get(key) for option, dump in zip(self.options, dumps, strict=True)}
            # A key that is at its default may be left out of a dump.
            written[key] = [value if dumped is None else dumped for value, dumped in values.items()]
        return written

    @property
    def first(self) -> Stage:
        """What all options share, such as the kind of stage and its corpus, can be read from this one."""
        return self.options[0]

    @property
    def varied(self) -> list[str]:
        return [key for key, value in self.first if any(getattr(option, key) != value for option in self.options)]

    def settings(self, option: Stage, prefix: str = "") -> Settings:
        """What tells an option from the others."""
        return {prefix + key: str(getattr(option, key)) for key in self.varied}
