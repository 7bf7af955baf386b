"""`harness cache`, and the hidden `harness worker`."""

from functools import partial

import click
from rich.filesize import decimal as size

from harness.cache_layout import CONTENTS, PRECIOUS, cache_root
from harness.terminal import progress, say, show_table


@click.command()
@click.option("--prune", is_flag=True, help="Remove what has not been used lately.")
@click.option(
    "--older-than",
    "days",
    type=click.FloatRange(min=0),
    metavar="DAYS",
    help="Prune what was last used before that.  [default: 30]",
)
@click.option(
    "--kind",
    "kinds",
    type=click.Choice(list(CONTENTS)),
    multiple=True,
    help="Prune these.  [default: all but downloads, replies and the checkpoints that results chose]",
)
def cache(prune: bool, days: float | None, kinds: tuple[str, ...]) -> None:
    """Show the cache's size by kind, or prune it. Results, and what a live run uses, are never touched."""
    from harness.jobs import pruning

    if not prune and (kinds or days is not None):
        raise click.UsageError("--older-than and --kind need --prune")
    if prune:
        wanted = kinds or [kind for kind in CONTENTS if kind not in PRECIOUS]
        old = list(pruning.prune(wanted, 30 if days is None else days, keep_chosen="checkpoints" not in kinds))
        removed = [entry for entry, reason in old if not reason]
        say(f"Removed {len(removed):,} entries, {size(sum(entry.size for entry in removed))}.")
        for reason in sorted({reason for _, reason in old if reason}):
            say(f"Kept {size(sum(entry.size for entry, why in old if why == reason))} of checkpoints: {reason}.")
        if len(removed) < len(old):
            say("To remove those too, add `--kind checkpoints`; `harness export` saves a copy first.")
        if pruning.live_since():
            say("A run is still going, so all that was used since it began is kept.")
    entries = list(pruning.entries())
    sizes = {kind: [entry.size for entry in entries if entry.kind == kind] for kind in CONTENTS}
    rows = [[kind, f"{len(each):,}", size(sum(each))] for kind, each in sizes.items()]
    show_table(["Kind", "Entries", "Size"], rows, numeric=["Entries", "Size"])
    say(f"{size(sum(entry.size for entry in entries))} in {cache_root()}. Models are in Hugging Face's own cache.")


@click.command(hidden=True)
@click.option("--device", required=True)
@click.option("--image")
def worker(device: str, image: str | None) -> None:
    """Carry out the jobs that `harness run` sends to standard input."""
    from harness.jobs.launchers.processes import serve

    serve(device, image, partial(progress, bar=False))
