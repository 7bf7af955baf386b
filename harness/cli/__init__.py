"""The `harness` command. Each command imports what it needs when it runs, so that help and checks start quickly."""

import errno
import gc
import io
import os
import sys
from typing import Any

import click

from harness import __version__
from harness.allocator import own_process
from harness.cli import authoring, cache, cothought, files, importing, lm_eval, results, run
from harness.errors import HarnessError, is_disk_full, without_secrets
from harness.terminal import complain, outlive_readers


def _explain(error: OSError) -> str:
    said = f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error)
    if is_disk_full(error):
        return f"{said}; make room for the output folder and the cache (see `harness cache`), and run again"
    if error.errno == errno.EROFS:
        return f"{said}; choose folders that you can write to, with --out and HARNESS_CACHE"
    return said


class _Harness(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        outlive_readers()
        return super().main(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except HarnessError as error:
            complain(str(error))
            ctx.exit(error.exit_code)
        except OSError as error:
            complain(without_secrets(_explain(error)))
            ctx.exit(1)
        except KeyboardInterrupt:
            complain("interrupted; finished work is kept, so run the same command again to continue")
            ctx.exit(130)


@click.group(cls=_Harness, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__)
def main() -> None:
    """Train and evaluate language models, and see which differences are real.

    Try `harness run --submission quickstart`. Exit status: 0 done, 1 a failed run or a regression, 2 bad input.
    """
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch then spends less time on page faults.
    gc.set_threshold(50_000)  # Items and predictions are many small objects, and none of them is garbage.
    own_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A log's encoding may lack a title's characters.


for command in (
    run.run,
    files.validate,
    files.list_,
    authoring.new,
    authoring.show,
    files.fetch,
    importing.items,
    importing.import_,
    results.compare,
    results.leaderboard,
    results.publish,
    results.export,
    cothought.cothought,
    lm_eval.lm_eval,
    cache.cache,
    cache.worker,
):
    main.add_command(command)
