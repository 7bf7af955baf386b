"""The options that several commands share."""

from functools import partial
from typing import Literal

import click
from click.shell_completion import CompletionItem

from harness.devices import device_names
from harness.errors import InputError


def _device(ctx: click.Context, param: click.Parameter, value: str) -> str:
    try:
        return device_names(value)
    except InputError as error:
        raise click.BadParameter(str(error)) from None


def _dollars(ctx: click.Context, param: click.Parameter, value: float | None) -> float | None:
    if value is not None and not value >= 0:
        raise click.BadParameter("give an amount of 0 or more")
    return value


def _complete(
    shelf: Literal["tasks", "submissions"], ctx: click.Context, param: click.Parameter, start: str
) -> list[CompletionItem]:
    """Shipped names, or else the shell's own completion of files."""
    from harness.specs.shipped import shipped

    names = [CompletionItem(name) for name in shipped(shelf) if name.startswith(start)]
    return names or [CompletionItem(start, type="file")]


complete_task, complete_submission = partial(_complete, "tasks"), partial(_complete, "submissions")
device = click.option(
    "--device", default="auto", show_default=True, callback=_device, help="cpu, mps, cuda, cuda:N, or cuda:0,cuda:2."
)
max_cost = click.option(
    "--max-cost", type=float, metavar="DOLLARS", callback=_dollars, help="Stop before API requests cost more."
)
allow_host = click.option(
    "--allow-host", "hosts", metavar="HOST", multiple=True, help="Let text and OPENAI_API_KEY go to this host."
)
allow_code = click.option(
    "--allow-code",
    is_flag=True,
    help="Let a model's own code and pickles, evaluate metrics and lm-eval task files run.",
)
