"""An lm-eval task brings its own requests. The model answers them, and the task grades the replies afterwards."""

import json
from collections.abc import Sequence
from itertools import islice
from typing import Any

from harness.backends.local.queries import is_sampled
from harness.backends.requests import Queries
from harness.methods.base import Exam, Prepared
from harness.types import Answer, Item


def has_sampling(items: Sequence[Item]) -> bool:
    """Whether the task has the model sample its replies."""
    queries = (query for item in items for query in item.requests)
    return any(is_sampled(query[2]) for query in queries if query[0] == "generate_until")


def own_requests(exam: Exam, seed: int) -> Prepared[list[tuple[Any, bool]]]:
    queries = [item.requests for item in exam.items]

    def read(replies: list[tuple[Any, bool]]) -> list[list[Answer]]:
        left = iter(replies)
        parts = (list(zip(*islice(left, len(own)), strict=True)) for own in queries)
        return [[Answer(None, truncated=any(cut), reply=json.dumps(said)) for said, cut in parts]]

    return Prepared(Queries([query for own in queries for query in own], seed), read)
