"""Where jobs run: in this process, in a process for each GPU, in containers, or on a Ray cluster."""

import contextlib
import sys
from collections.abc import Iterator, Sequence

from harness.models.endpoint import Endpoint
from harness.runs.driver import Launcher, OneAtATime
from harness.runs.jobs import Job
from harness.runs.launchers.processes import Command, Processes
from harness.runs.options import Options
from harness.runs.worker import Worker


@contextlib.contextmanager
def launcher_for(options: Options, jobs: Sequence[Job], image: str | None) -> Iterator[Launcher]:
    """`jobs` are those of the plan that are not cached. API requests leave this machine from this process alone, or
    from one container, so that the key goes nowhere else and one cap holds."""
    here = Worker(options.device, options.spending, options.progress)
    launcher: Launcher
    if image and options.container:
        from harness.runs.launchers.containers import Containers

        containers = Containers(options, options.container, image, jobs)
        with Processes(containers.for_models(), options.spending, here, containers.for_apis()) as launcher:
            yield launcher
    elif options.ray and jobs:
        from harness.runs.launchers.cluster import Cluster

        with Cluster(options.ray, options.device, here, options.remark) as launcher:
            yield launcher
    elif len(devices := _devices(options.device, jobs)) > 1:
        # Without -P, Python would import from the current folder, which may be a stranger's.
        commands = [Command([sys.executable, "-P", "-m", "harness"], device) for device in devices]
        with Processes(commands, options.spending, here) as launcher:
            yield launcher
    else:
        here.device = devices[0]
        yield OneAtATime(here.run)


def _devices(asked: str, jobs: Sequence[Job]) -> list[str]:
    names = asked.split(",")
    if all(isinstance(job.model, Endpoint) for job in jobs):
        return names[:1]
    import torch

    from harness.models.devices import choose_device

    kinds = [choose_device(name).type for name in names]
    is_any_gpu = kinds == ["cuda"] and ":" not in asked
    return [f"cuda:{number}" for number in range(torch.cuda.device_count())] if is_any_gpu else names
