"""A task file: where the items come from, how they are split, and the metrics."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import yaml
from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, PrivateAttr, Tag, model_validator

from harness.errors import quote, suggest
from harness.specs.base import FileSpec, KeyFault, Name, OneOrMore, Spec, Text, beside, distinct, shorthand
from harness.specs.sources import TableSource, WebAddress
from harness.specs.templates import TemplateText
from harness.types import Language, SplitName

Pool = Literal["train", "dev", "test", "all"]


class Cut(Spec):
    """How one split is drawn from a pool of items, in whole groups."""

    pool: Pool | None = Field(None, alias="from")
    size: Annotated[float, Field(gt=0)] | None = None
    balance: bool = False
    within: str | None = None
    disjoint: bool = False

    @model_validator(mode="after")
    def _count_or_share(self) -> Self:
        if self.size and self.size > 1 and not self.size.is_integer():
            raise KeyFault(["size"], "write a whole number of items, or a share below 1")
        return self


class Splits(Spec):
    seed: int = 0
    dev: Cut | None = None
    test: Cut | None = None
    train: Cut | None = None


class Reported(Spec):
    """A figure from a paper. It is shown beside the results and never ranked."""

    model: Text
    value: Annotated[float, Field(ge=0, allow_inf_nan=False)]
    source: Text
    metric: str | None = None


def _script_or_name(value: Any) -> Any:
    return str(beside(value)) if isinstance(value, str) and value and beside(value).exists() else value


class EvaluateMetric(Spec):
    """A metric of the evaluate library: a name on the hub, or a local script."""

    evaluate: Annotated[Text, BeforeValidator(_script_or_name)]
    name: Text | None = None
    config: Text | None = None
    revision: Text | None = None
    key: Text | None = None
    options: dict[str, str] = Field(default_factory=dict)

    @property
    def label(self) -> str:
        return self.name or self.key or Path(self.evaluate).stem

    @property
    def arguments(self) -> dict[str, Any]:
        """The options, with numbers and truth values read as YAML reads them."""
        return {
            name: yaml.safe_load(value) if re.fullmatch(r"[\w.+-]+", value) else value
            for name, value in self.options.items()
        }


ExtraMetric = Annotated[
    Annotated[Literal["group_accuracy", "accuracy_pmi"], Tag("own")] | Annotated[EvaluateMetric, Tag("outside")],
    Discriminator(lambda value: "own" if isinstance(value, str) else "outside"),
]


class TaskKeys(FileSpec):
    """The keys that tasks of all kinds have. A kind says through these attributes which it takes."""

    TEXTS: ClassVar[tuple[str, ...]]
    """The roles of an item's texts, in the order in which they are read."""
    REQUIRED: ClassVar[tuple[str, ...]]
    """The roles that `fields` must have."""
    PRIMARY: ClassVar[tuple[str, ...]]
    """The metrics that can rank a task. The first is the default."""
    EXTRA_METRICS: ClassVar[tuple[str, ...]] = ("group_accuracy",)
    """Those of harness's own that `extra_metrics` can name."""
    MAY_BE_EMPTY: ClassVar[tuple[str, ...]] = ("premise", "text_pair", "context")
    SEVERAL: ClassVar[tuple[str, ...]] = ()
    """The roles that can name several columns."""
    UNUSED_KEYS: ClassVar[tuple[str, ...]] = ()

    name: Name
    kind: str
    data: dict[Pool, OneOrMore[Annotated[TableSource, BeforeValidator(shorthand("path"))]]] = Field(
        default_factory=dict
    )
    fields: dict[str, OneOrMore[TemplateText]] = Field(default_factory=dict)
    title: str = ""
    description: str = ""
    language: Language = "en"
    board: Name | None = None
    homepage: WebAddress | None = None
    licence: str = ""
    citation: str = ""
    reported: tuple[Reported, ...] = ()

    expand: Text | None = None
    filter: TemplateText | None = None
    label_map: dict[str, str] = Field(default_factory=dict)
    labels: Annotated[tuple[Text, ...], AfterValidator(distinct)] = ()
    slices: dict[str, TemplateText] = Field(default_factory=dict)
    splits: Splits = Splits()
    train_on: Text | None = None
    primary: str | None = None
    extra_metrics: tuple[ExtraMetric, ...] = ()

    _lender: Self | None = PrivateAttr(None)

    @property
    def lender(self) -> Self | None:
        """The task that `train_on` names, which lends its train and dev splits."""
        return self._lender

    def borrow_from(self, lender: Self) -> None:
        if (lender.kind, lender.labels, lender.language) != (self.kind, self.labels, self.language):
            raise self.fault(["train_on"], f"{lender.name} has another kind, language or labels; make them the same")
        if "train" not in lender.cuts:
            raise self.fault(["train_on"], f"{lender.name} has no train split; name a task that has one")
        if own := sorted(self.cuts.keys() - {"test"}):
            raise self.fault(["train_on"], f"train and dev come from {lender.name}; remove this task's own {own[0]}")
        self._lender = lender

    @property
    def split_names(self) -> set[SplitName]:
        return {*self.cuts, *(self.lender.cuts if self.lender else ())}

    @property
    def pools(self) -> list[Pool]:
        return list(self.data)

    @property
    def outside_metrics(self) -> list[EvaluateMetric]:
        return [metric for metric in self.extra_metrics if isinstance(metric, EvaluateMetric)]

    def fields_of(self, source: TableSource) -> dict[str, tuple[str, ...]]:
        return self.fields | source.fields

    @property
    def cuts(self) -> dict[SplitName, tuple[Pool, Cut]]:
        """Each split that the task has, with the pool that it is drawn from."""
        names: tuple[SplitName, ...] = ("dev", "test", "train")
        cuts = {name: getattr(self.splits, name) for name in names}
        return {
            name: (cut.pool or name, cut) if cut else (name, Cut())
            for name, cut in cuts.items()
            if cut or name in self.pools
        }

    @property
    def sources(self) -> list[TableSource]:
        own = [source for sources in self.data.values() for source in sources]
        return [*own, *self.lender.sources] if self.lender else own

    @property
    def ranking_metrics(self) -> Sequence[str]:
        return self.PRIMARY

    @property
    def primary_metric(self) -> str:
        return self.primary or self.ranking_metrics[0]

    @model_validator(mode="after")
    def _keys_fit(self) -> Self:
        for key in self.UNUSED_KEYS:
            if getattr(self, key):
                raise KeyFault([key], f"a task of the kind {self.kind} has no use for this; remove the key")
        for key in ("data", "fields") if self.REQUIRED else ():
            if key not in self.model_fields_set:
                raise ValueError(f'the key "{key}" is missing; add it')
        for number, metric in enumerate(self.extra_metrics):
            if isinstance(metric, str) and metric not in self.EXTRA_METRICS:
                raise KeyFault(["extra_metrics", number], f"a {self.kind} task has no {metric}; remove it")
        if self.primary_metric not in self.ranking_metrics:
            fix = suggest(self.primary_metric, self.ranking_metrics)
            raise KeyFault(["primary"], f"{quote(self.primary)} can't rank this {self.kind} task; {fix}")
        return self

    @model_validator(mode="after")
    def _roles_fit(self) -> Self:
        known = dict.fromkeys([*self.REQUIRED, *self.TEXTS, "id", "group"] if self.REQUIRED else ["group"])
        blocks: list[tuple[list[str | int], dict[str, tuple[str, ...]]]] = [(["fields"], self.fields)]
        for pool, sources in self.data.items():
            blocks += [(["data", pool, number, "fields"], source.fields) for number, source in enumerate(sources)]
        for path, fields in blocks:
            for role, columns in fields.items():
                if role not in known:
                    raise KeyFault([*path, role], f'a {self.kind} task has no role "{role}"; {suggest(role, known)}')
                if role not in self.fields:
                    raise KeyFault([*path, role], "a source can only replace a role; add it to the task's `fields` too")
                if len(columns) > 1 and role not in self.SEVERAL:
                    raise KeyFault([*path, role], "name one column, or join several in a template")
        for role in self.REQUIRED:
            if role not in self.fields:
                raise KeyFault(["fields"], f'a {self.kind} task needs the role "{role}"; add `{role}: COLUMN`')
        return self

    @model_validator(mode="after")
    def _splits_have_data(self) -> Self:
        cuts = self.cuts
        if "test" not in cuts:
            raise KeyFault(["data"], "there is no test split; add `test`, or cut one under `splits`")
        for name, (pool, cut) in cuts.items():
            if pool not in self.pools:
                raise KeyFault(
                    ["splits", name, "from"], f'`data` has no "{pool}"; set `from` to {" or ".join(self.pools)}'
                )
            if cut.within and cut.within not in self.slices:
                raise KeyFault(["splits", name, "within"], f"this must be a slice; {suggest(cut.within, self.slices)}")
            if cut.disjoint and name == "test":
                raise KeyFault(["splits", name, "disjoint"], "test keeps its items; set this on train or dev")
            if (cut.balance or cut.within) and not cut.size:
                raise KeyFault(["splits", name], "`balance` and `within` draw a sample; add its `size`")
        for pool in self.pools:
            takers = [cut for source, cut in cuts.values() if source == pool]
            if not takers:
                raise KeyFault(["data", pool], f"no split is cut from it; add `from: {pool}` under `splits`")
            if sum(cut.size is None for cut in takers) > 1:
                raise KeyFault(["splits"], f'only one split can take the rest of "{pool}"; give the others a `size`')
        return self
