"""Taking flows through their steps, with whatever carries out the jobs."""

from collections import Counter
from collections.abc import Callable, Generator, Hashable, Iterator, Mapping, Sequence
from typing import Protocol, TypeVar

from harness.errors import HarnessError
from harness.jobs.base import Job, Output
from harness.jobs.cache import Cache

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
Flow = Generator[Sequence[Job], Sequence[Output], T]
"""Yields jobs and is sent their outputs. It only decides, so the planner goes through it as the launchers do."""
Ending = tuple[str, Output | HarnessError]
"""A job's key, and what came of it."""


class Launcher(Protocol):
    def advance(self, wanted: Mapping[str, Job]) -> Ending:
        """Work on the wanted jobs, in any order, until one of them ends."""


def next_job(wanted: Mapping[str, Job], last: Job | None) -> Job:
    """One that needs the model which is still loaded, or else the oldest."""
    loaded = last and last.models
    alike = (job for job in wanted.values() if loaded and job.models == loaded)
    return next(alike, next(iter(wanted.values())))


class OneAtATime:
    def __init__(self, run: Callable[[Job], Output]) -> None:
        self.run = run
        self._last: Job | None = None

    def advance(self, wanted: Mapping[str, Job]) -> Ending:
        job = self._last = next_job(wanted, self._last)
        try:
            return job.key, self.run(job)
        except HarnessError as error:
            return job.key, error


def drive(flows: Mapping[K, Flow[T]], launcher: Launcher) -> Iterator[tuple[K, T | HarnessError]]:
    """Yield how each flow ends. A job that several flows share runs once, and a failed one ends only those."""
    waiting: dict[K, Sequence[Job]] = {}
    ended: dict[str, Output | HarnessError] = {}
    users = Counter[str]()
    ready = list(flows)
    while ready or waiting:
        for name in ready:
            jobs = waiting.pop(name, None)
            outcomes = [ended[job.key] for job in jobs or () if job.key in ended]
            try:
                if error := next((each for each in outcomes if isinstance(each, HarnessError)), None):
                    raise error
                outputs = [each for each in outcomes if isinstance(each, Output)]
                waiting[name] = next(flows[name]) if jobs is None else flows[name].send(outputs)
                users.update(job.key for job in waiting[name])
            except StopIteration as end:
                yield name, end.value
            except HarnessError as error:
                yield name, error
            users.subtract(job.key for job in jobs or ())
        ended = {key: outcome for key, outcome in ended.items() if users[key] or isinstance(outcome, HarnessError)}
        while waiting and not (ready := [name for name, jobs in waiting.items() if _is_over(jobs, ended)]):
            key, outcome = launcher.advance(
                {j.key: j for name in flows for j in waiting.get(name, ()) if j.key not in ended}
            )
            ended[key] = outcome
        ready = [name for name in ready if name in waiting]


def _is_over(jobs: Sequence[Job], ended: Mapping[str, Output | HarnessError]) -> bool:
    return all(job.key in ended for job in jobs) or any(isinstance(ended.get(job.key), HarnessError) for job in jobs)


def first_cached(wanted: Mapping[str, Job], cache: Cache) -> Ending | None:
    return next(((key, output) for key, job in wanted.items() if (output := cache.output(job))), None)
