"""Real processes that run harness. They are forked from one that has the libraries loaded, so they start at once."""

import contextlib
import multiprocessing
import os
import signal
import sys
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "harness.cli",
        "harness.runs.run",
        "harness.training.loop",
        "harness.backends.local.backend",
        "sklearn.linear_model",
    ]
)


def start(*arguments, log="log.txt", stop=None, before=None):
    """`stop` is a phase, a count and a signal, which the process sends itself at that step of the phase.

    A phase is the start of a progress title, or `write` for each change to the results. `before` runs first.
    """
    process = _CONTEXT.Process(
        target=_main, args=(list(map(str, arguments)), Path.cwd(), dict(os.environ), log, stop, before)
    )
    process.start()
    return process


def finish(*arguments, log="log.txt", **more):
    process = start(*arguments, log=log, **more)
    process.join(200)
    return process.exitcode, Path(log).read_text()


def _main(arguments, folder, environment, log, stop, before):
    import torch

    from harness.backends import journal
    from harness.backends.local import devices
    from harness.cli import main, run

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_TRUNC), stream)
    if before:
        before()
    torch.set_num_threads(1)
    journal.SECONDS_BETWEEN_ENTRIES, devices._CPU_BUDGET = 0, (32, 32)  # a toy job then has many steps to keep
    phase, steps, sign = stop or ("", -1, None)
    own_progress = run.progress

    def step(title):
        nonlocal steps
        if phase and title.startswith(phase) and (steps := steps - 1) == 0:
            os.kill(os.getpid(), sign)

    @contextlib.contextmanager
    def progress(title, total, unit):
        with own_progress(title, total, unit) as advance:
            yield lambda amount: (advance(amount), step(title))

    def audit(event, details):
        if event in ("os.rename", "os.remove", "os.link") and "runs/mine" in str(details):
            step("write")

    run.progress = progress
    sys.addaudithook(audit)
    main(arguments)
