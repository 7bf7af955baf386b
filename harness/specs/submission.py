"""A submission file: a model, an optional recipe, and one method."""

import math
from functools import reduce
from operator import getitem
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from harness.errors import InputError
from harness.specs.base import FileSpec, KeyFault, Name, OneOrMore, Portable, Spec, distinct
from harness.specs.methods import Method
from harness.specs.models import Api, Model, Weights
from harness.specs.shipped import find, shipped
from harness.specs.training import MAX_COMBINATIONS, Classification, Grid

Seed = Annotated[int, Field(ge=0, lt=2**32)]
_LOCAL_ONLY = ("sentences", "top_p", "max_new_tokens")


def _task_reference(value: Any) -> Any:
    if not isinstance(value, str) or value in shipped("tasks"):
        return value
    try:
        return str(find("tasks", value))
    except InputError as error:
        raise ValueError(str(error)) from None


class Submission(FileSpec):
    name: Name
    title: str = ""
    description: str = ""
    model: Model
    training: OneOrMore[Grid] = ()
    method: Method
    seeds: Annotated[tuple[Seed, ...], Field(min_length=1), AfterValidator(distinct)] = (0,)
    tasks: Annotated[
        OneOrMore[Annotated[str, BeforeValidator(_task_reference), Portable]], AfterValidator(distinct)
    ] = ()
    overall_best: bool = False

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if isinstance(self.model, Api):
            if self.method.name in ("likelihood", "classifier"):
                raise KeyFault(["method", "name"], "the OpenAI API can't score supplied text; use `answer`")
            if self.method.name == "probe":
                raise KeyFault(["method", "name"], "an API gives no hidden states to probe; use a local model")
            if self.training:
                raise KeyFault(["training"], "a model behind an API can't be trained here; remove the key")
            if self.method.imagination and not self.method.imagination.model:
                raise KeyFault(["method", "imagination"], "an embedding model can't elaborate; add a chat `model`")
        elif self.training and self.model.checkpoints:
            raise KeyFault(["model", "checkpoints"], "`training` makes its own checkpoints; keep one of the two keys")
        if self.overall_best and self.method.imagination and self.checkpoint_count > 1:
            raise KeyFault(["overall_best"], "each task imagines with its own checkpoint; set this to false")
        return self

    @model_validator(mode="after")
    def _recipe_fits(self) -> Self:
        for number, grid in enumerate(self.training[:-1]):
            if isinstance(grid.first, Classification):
                raise KeyFault(["training", number], "classification trains each task's own head; put it last")
        if self.overall_best and self.method.name == "probe":
            raise KeyFault(["overall_best"], "each task chooses its own layer; set this to false")
        if self.training and self.method.name != "probe" and self.trains_on_tasks != (self.method.name == "classifier"):
            if self.trains_on_tasks:
                raise KeyFault(["method"], "only `classifier` uses the head that classification trains; name it")
            raise KeyFault(["training"], "`classifier` needs a head; end with `stage: classification`")
        if self.trains_on_tasks and getattr(self.method, "labels", None):
            raise KeyFault(["method", "labels"], "the trained head has the task's own labels; remove the key")
        if math.prod(len(grid.options) for grid in self.training) > MAX_COMBINATIONS:
            raise KeyFault(["training"], f"its lists have more than {MAX_COMBINATIONS} combinations; shorten them")
        return self

    @model_validator(mode="after")
    def _one_adapter(self) -> Self:
        """Once the model has an adapter, later stages go on with that one."""
        kinds: set[object] = {None} if isinstance(self.model, Weights) and self.model.adapter else set()
        for number, grid in enumerate(self.training):
            for stage in grid.options:
                path: list[str | int] = ["training", number]
                if kinds and stage.adapter and kinds != {stage.adapter}:
                    raise KeyFault([*path, "adapter"], "this stage goes on with the adapter it gets; remove the key")
                if kinds and (stage.trains == "model" or (stage.trains == "head" and stage.stage != "classification")):
                    raise KeyFault([*path, "trains"], "this stage goes on with the adapter it gets; remove the key")
                if not kinds and stage.trains == "adapter" and not stage.adapter:
                    raise KeyFault([*path, "trains"], "say which kind, as in `adapter: seq_bn`")
            kinds = kinds or {stage.adapter for stage in grid.options if stage.adapter}
        return self

    @model_validator(mode="after")
    def _chat_model_fits(self) -> Self:
        if chat := self._chat():
            model, model_path, settings, path = chat
            if model.prices and model.prices.output is None:
                raise KeyFault([*model_path, "prices"], "a chat model's replies are paid for too; add `output`")
            for key in sorted(settings.model_fields_set.intersection(_LOCAL_ONLY)):
                fix = "remove it, and use `top_p` and `max_completion_tokens` under that `model`"
                raise KeyFault([*path, key], f"this has no effect on an API model; {fix}")
        return self

    def _chat(self) -> tuple[Api, list[str], Spec, list[str]] | None:
        """The API model that writes, and the block that says how a local one would; each with its keys."""
        imagination = self.method.imagination
        if imagination and isinstance(imagination.model, Api):
            return imagination.model, ["method", "imagination", "model"], imagination, ["method", "imagination"]
        if self.method.name == "answer" and isinstance(self.model, Api):
            return self.model, ["model"], self.method, ["method"]
        return None

    @property
    def trains_on_tasks(self) -> bool:
        return bool(self.training) and isinstance(self.training[-1].first, Classification)

    @property
    def checkpoint_count(self) -> int:
        """How many checkpoints are candidates."""
        if self.training:
            *earlier, last = self.training
            kept = sum(stage.checkpoint_count if stage.KEEPS_EVERY_CHECKPOINT else 1 for stage in last.options)
            return kept * math.prod(len(grid.options) for grid in earlier)
        return len(self.model.checkpoint_folders) if isinstance(self.model, Weights) else 0

    @property
    def cuts(self) -> tuple[int | None, ...]:
        """After how many sentences an elaboration is cut, for each candidate. An API model stops by itself."""
        imagination = self.method.imagination
        return (
            tuple(sorted(imagination.sentences)) if imagination and not isinstance(imagination.model, Api) else (None,)
        )

    @property
    def is_random(self) -> bool:
        """Whether a seed changes anything."""
        samples = isinstance(self.model, Api) and self.method.name == "answer" and self.model.temperature != 0
        method = self.method
        if isinstance(self.model, Weights) and not self.model.pretrained:
            return True
        return bool(self.training or method.shot_count or method.imagination or method.name == "probe" or samples)

    @property
    def run_seeds(self) -> tuple[int, ...]:
        return tuple(sorted(self.seeds)) if self.is_random else (0,)

    def resolved(self) -> dict[str, Any]:
        """Every setting, inherited and default ones included, as a submission file that gives the same run."""
        dump = self.model_dump(mode="json", exclude_none=True, context={"folder": self.file.absolute().parent})
        if chat := self._chat():
            for key in _LOCAL_ONLY:
                reduce(getitem, chat[3], dump).pop(key, None)
        pruned: dict[str, Any] = _without_blanks(dump)
        return pruned


def _without_blanks(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_blanks(child) for key, child in value.items() if child not in ("", [], {})}
    return [_without_blanks(child) for child in value] if isinstance(value, list) else value
