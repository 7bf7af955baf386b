"""Workers in other processes. Each is sent pickled jobs, and answers with a line of JSON, never with a pickle."""

import contextlib
import json
import os
import pickle
import queue
import signal
import subprocess
import threading
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from harness import errors
from harness.backends.spending import Spending
from harness.errors import HarnessError, InputError
from harness.hashing import source_hash
from harness.jobs.base import Job
from harness.jobs.cache import Cache
from harness.jobs.driver import Ending, OneAtATime, first_cached, next_job
from harness.jobs.worker import Worker
from harness.types import Progress

_SECONDS_TO_END = 3
_ENGINE_FAILED = (125, 126)
_KILLED = (-signal.SIGKILL, 128 + signal.SIGKILL) if hasattr(signal, "SIGKILL") else ()


@dataclass(frozen=True)
class Command:
    """How to start `harness` for one worker."""

    words: Sequence[str]
    device: str
    stop: Sequence[str] = ()
    """A command that ends it, if killing the process does not."""
    no_device: str = ""
    out_of_memory: str = "use a larger machine, fewer devices or a smaller model"


def serve(device: str, image: str | None, progress: Progress) -> None:
    """The worker's side. It ends as soon as its input closes, so it never outlives its run."""
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # What a library prints is no reply.
    orders: queue.SimpleQueue[tuple[Job, float | None]] = queue.SimpleQueue()

    def listen() -> None:
        try:
            with os.fdopen(os.dup(0), "rb") as stream:
                while True:
                    orders.put(pickle.load(stream))
        except EOFError:
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)

    worker = Worker(device, Spending(None), progress, Cache(image))
    greeting: dict[str, object] = {"source": source_hash(), "environment": worker.cache.environment}
    if device.startswith("cuda"):
        from harness.backends.local.devices import choose_device

        try:
            choose_device(device)
        except InputError as error:
            greeting["error"] = str(error)
    threading.Thread(target=listen, daemon=True).start()
    print(json.dumps(greeting), file=replies)
    while True:
        job, worker.spending.cap = orders.get()
        worker.spending.spent, reply = 0.0, {}
        try:
            worker.run(job)
        except HarnessError as error:
            kind = next(base.__name__ for base in type(error).__mro__ if hasattr(errors, base.__name__))
            reply = {"error": str(error), "kind": kind}
        print(json.dumps(reply | {"spent": worker.spending.spent}), file=replies)


class _Process:
    def __init__(self, command: Command, here: Worker) -> None:
        self.command, self.spending, self.cache = command, here.spending, here.cache
        self.job: Job | None = None
        """The last one that it was given."""
        self.is_busy = False
        self._process: subprocess.Popen[bytes] | None = None
        self.refusal: HarnessError | None = None

    def run(self, job: Job) -> Ending:
        try:
            self.cache.inherit(job)
            process = self._process or self._start()
            assert process.stdin
            cap = None if self.spending.cap is None else self.spending.cap - self.spending.spent
            with contextlib.suppress(BrokenPipeError):
                process.stdin.write(pickle.dumps((job, cap)))
                process.stdin.flush()
            reply = self._reply(process)
            self.spending.spent += reply["spent"]
            if "error" in reply:
                kinds = {kind.__name__: kind for kind in (InputError, errors.IncompleteError)}
                raise kinds.get(reply["kind"], HarnessError)(reply["error"])
            return job.key, self.cache.output(job) or HarnessError(f"{job.title}: its output did not reach the cache")
        except HarnessError as error:
            return job.key, error

    def _start(self) -> "subprocess.Popen[bytes]":
        if self.refusal:
            raise self.refusal
        words = [*self.command.words, "worker", "--device", self.command.device]
        words += ["--image", self.cache.image] if self.cache.image else []
        self._process = process = subprocess.Popen(
            words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        try:
            greeting = self._reply(process)
            if greeting["source"] != source_hash():
                raise InputError("the image holds another version of harness; use that version, or leave out --image")
            if greeting["environment"] != self.cache.environment:
                raise HarnessError("a library was installed or upgraded after this run began; run again")
            if "error" in greeting:
                raise InputError(self.command.no_device or greeting["error"])
        except HarnessError as error:
            self.end()
            lacks_gpu = self.command.device == "cuda" and process.returncode in _ENGINE_FAILED
            self.refusal = InputError(self.command.no_device) if lacks_gpu else error
            raise self.refusal from None
        return process

    def _reply(self, process: "subprocess.Popen[bytes]") -> Any:
        assert process.stdout
        with contextlib.suppress(ValueError):
            return json.loads(process.stdout.readline())
        self.end()
        if process.returncode in _KILLED:
            raise HarnessError(
                f"a worker was killed, most likely since it ran out of memory; {self.command.out_of_memory}"
            )
        raise HarnessError(f"a worker ended with status {process.returncode}; its own message is above")

    def end(self) -> None:
        process, self._process = self._process, None
        if process and process.stdin:
            with contextlib.suppress(OSError):
                process.stdin.close()
            try:
                process.wait(_SECONDS_TO_END)
            except subprocess.TimeoutExpired:
                if self.command.stop:
                    subprocess.run(self.command.stop, capture_output=True, check=False)
                process.kill()
                process.wait()


class Processes:
    """Each job goes to a free worker. A remote model's goes to the worker `for_remote`, or runs in this process."""

    def __init__(self, commands: Sequence[Command], here: Worker, for_remote: Command | None = None) -> None:
        self._here, self._cache = OneAtATime(here.run), here.cache
        self._workers = [_Process(command, here) for command in commands]
        self._remote = _Process(for_remote, here) if for_remote else None
        self._endings: queue.SimpleQueue[tuple[_Process, Ending | Exception]] = queue.SimpleQueue()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for worker in self._all:
            worker.end()

    @property
    def _all(self) -> list[_Process]:
        return [*self._workers, *filter(None, [self._remote])]

    def advance(self, wanted: Mapping[str, Job]) -> Ending:
        taken = {worker.job.key for worker in self._all if worker.is_busy and worker.job}
        left = {key: job for key, job in wanted.items() if key not in taken}
        if cached := first_cached(left, self._cache):
            return cached
        for worker in self._all:
            jobs = {key: job for key, job in left.items() if job.place == self._place_of(worker)}
            if jobs and not (worker.is_busy or self._is_retired(worker)):
                worker.job, worker.is_busy = left.pop(next_job(jobs, worker.job).key), True
                threading.Thread(target=self._work, args=(worker, worker.job), daemon=True).start()
        if own := {key: job for key, job in left.items() if job.place not in map(self._place_of, self._all)}:
            return self._here.advance(own)
        worker, ending = self._endings.get()
        worker.is_busy = False
        if isinstance(ending, Exception):
            raise ending
        return self.advance(wanted) if self._is_retired(worker) else ending

    def _place_of(self, worker: _Process) -> str:
        return "remote" if worker is self._remote else "worker"

    def _is_retired(self, worker: _Process) -> bool:
        """One that can't start takes no jobs from those that can."""
        return bool(worker.refusal) and worker in self._workers and not all(each.refusal for each in self._workers)

    def _work(self, worker: _Process, job: Job) -> None:
        try:
            self._endings.put((worker, worker.run(job)))
        except Exception as error:  # A bug must reach the main thread, which would wait for ever.
            self._endings.put((worker, error))
