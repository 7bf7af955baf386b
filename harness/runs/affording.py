"""Whether a plan can be paid for, and fits on the disk."""

import os
import shutil
from collections.abc import Sequence

from harness.errors import MAKE_ROOM, HarnessError, InputError
from harness.files import cache_root
from harness.models.endpoint import Endpoint
from harness.models.requests import Estimate
from harness.runs.cache import job_folder
from harness.runs.plan import Plan, Step


def check_payment(plan: Plan, max_cost: float | None) -> None:
    for step in plan.steps:
        if isinstance(step.model, Endpoint):
            check_endpoint(step.model, step.estimate, max_cost)


def disk_needed(steps: Sequence[Step]) -> int:
    estimates = [step.estimate for step in steps if step.estimate]
    return sum(each.disk for each in estimates) + max((each.scratch for each in estimates), default=0)


def check_disk(steps: Sequence[Step]) -> None:
    """What an interrupted job has already written counts as room."""
    if needed := disk_needed(steps):
        begun = (file for step in steps if step.estimate for file in job_folder(step.job.key).rglob("*"))
        free = shutil.disk_usage(cache_root()).free + sum(file.stat().st_size for file in begun if file.is_file())
        if needed > free:
            raise HarnessError(
                f"this run needs about {needed / 1e6:,.0f} MB, and {cache_root()} has {free / 1e6:,.0f} MB "
                f"free; {MAKE_ROOM}"
            )


def check_endpoint(model: Endpoint, estimate: Estimate | None, max_cost: float | None) -> None:
    """Any server but OpenAI's gets test requests, even when all replies are cached."""
    if model.is_openai and not (estimate and estimate.requests):
        return
    if model.is_openai and not os.environ.get("OPENAI_API_KEY", "").strip():
        raise InputError(f"{model.name} is served by OpenAI; set OPENAI_API_KEY")
    if max_cost is not None and not model.spec.prices:
        raise InputError(
            f"--max-cost needs the prices of {model.name}; under its `model`, add "
            "`prices: {input: ..., output: ...}` in dollars for a million tokens"
        )
