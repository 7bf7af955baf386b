"""An lm-eval task brings its own requests. The model answers them, and the task grades the replies afterwards."""

import json
from itertools import islice
from typing import Any

from harness.methods.base import Prepared
from harness.models.requests import Queries
from harness.types import Answer, Exam


def prepare(exam: Exam, seed: int) -> Prepared[list[tuple[Any, bool]]]:
    queries = [json.loads(item.texts["requests"]) for item in exam.items]

    def read(replies: list[tuple[Any, bool]]) -> list[list[Answer]]:
        left = iter(replies)
        parts = (list(zip(*islice(left, len(own)), strict=True)) for own in queries)
        return [[Answer(None, truncated=any(cut), reply=json.dumps(said)) for said, cut in parts]]

    return Prepared(Queries([query for own in queries for query in own], seed), read)
