"""The options of every command that runs a model."""

import re

import click


def _device(ctx: click.Context, param: click.Parameter, value: str) -> str:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:(0|[1-9]\d?))?", value.lower()):
        raise click.BadParameter("use auto, cpu, mps, cuda or cuda:N")
    return value.lower()


def _dollars(ctx: click.Context, param: click.Parameter, value: float | None) -> float | None:
    if value is not None and not value >= 0:
        raise click.BadParameter("give an amount of 0 or more")
    return value


device = click.option("--device", default="auto", show_default=True, callback=_device, help="cpu, mps, cuda or cuda:N.")
max_cost = click.option(
    "--max-cost", type=float, metavar="DOLLARS", callback=_dollars, help="Stop before API requests cost more."
)
allow_host = click.option(
    "--allow-host", "hosts", metavar="HOST", multiple=True, help="Let text and OPENAI_API_KEY go to this host."
)
