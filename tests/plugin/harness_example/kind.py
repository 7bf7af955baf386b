from typing import Literal

from harness.kinds.base import Task
from harness.kinds.metrics import Definition, standard_metrics


def picks_first(outcomes, weights):
    return outcomes.mean(weights, outcomes.column(lambda row: row.prediction == "first"))


class Preference(Task):
    """Which of two replies to a question is the better?"""

    TEXTS = ("question", "first", "second")
    REQUIRED = (*TEXTS, "label")
    METRICS = standard_metrics("accuracy") | {"picks_first": Definition(picks_first)}
    PRIMARY = ("accuracy",)

    kind: Literal["preference"]
    labels: tuple[str, ...] = ("first", "second")

    @classmethod
    def options(cls, item, labels):
        return {"first": item.texts["first"], "second": item.texts["second"]}
