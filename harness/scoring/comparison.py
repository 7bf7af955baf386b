"""What a comparison of two submissions holds. `harness compare --format json` prints it."""

from typing import Literal

from pydantic import BaseModel

from harness.results.format import Metric
from harness.scoring.advice import Advice
from harness.scoring.design import Cause
from harness.scoring.intervals import ALPHA

Verdict = Literal[
    "no detectable change",
    "gain",
    "drop",
    "drop within the margin",
    "can't be tested",
    "changed",
    "missing",
    "incomplete",
    "only in NEW",
    "not compared",
]
_FAILING = ("drop", "changed", "missing", "incomplete")


class SliceComparison(BaseModel):
    name: str
    value: str
    n: int
    verdict: Verdict
    base: Metric
    new: Metric
    corrected: Metric
    """NEW minus BASE. Its p and its interval are corrected across the task's slices."""


class TaskComparison(BaseModel):
    task: str
    verdict: Verdict
    reason: str | None = None
    cause: Cause | None = None
    """Why it can't be tested."""
    weakness: Cause | None = None
    """What most limits the test."""
    against: str | None = None
    """What BASE is called in a sentence."""
    metric: str | None = None
    lower_is_better: bool = False
    is_share: bool = False
    """Whether the metric runs from 0 to 1, so that a difference can be given in points."""
    n: int | None = None
    limit: int | None = None
    base: Metric | None = None
    new: Metric | None = None
    difference: Metric | None = None
    """NEW minus BASE. Its p is corrected across the tasks, and its interval is not."""
    corrected: Metric | None = None
    """The same with the interval that agrees with p: it leaves out 0 just when the difference is significant."""
    detectable_drop: float | None = None
    advice: Advice | None = None
    """Only where no difference was detected."""
    changed: int | None = None
    now_right: list[str] = []
    now_wrong: list[str] = []
    is_graded: bool = False
    """Whether those items are better and worse by degrees, and not right and wrong."""
    at_chance: bool = False
    """Whether both scores are."""
    other_judge: bool = False
    """Whether the two sides' judges have different weights, as they do when they were trained on different machines."""
    one_sample: bool = False
    in_base_corpus: int = 0
    in_corpus: int = 0
    """How many of the test items NEW's training text holds."""
    slices: list[SliceComparison] = []
    """Only if they were asked for."""

    @property
    def fails(self) -> bool:
        return self.verdict in _FAILING

    @property
    def is_significant(self) -> bool:
        p = self.corrected.p if self.corrected else None
        return self.verdict == "drop" or (p is not None and p < ALPHA and not self.cause)


class Comparison(BaseModel):
    base: str
    new: str
    margin: float
    exact: bool
    passed: bool
    text: str = ""
    """The verdict in words, a sentence to a line."""
    tasks: list[TaskComparison]

    @property
    def exit_status(self) -> int:
        """A real failure comes before what can't be tested."""
        return 0 if self.passed else 1 if any(row.fails for row in self.tasks) else 2
