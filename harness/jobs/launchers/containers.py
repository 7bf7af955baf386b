"""Workers in containers, each with only what its jobs need.

One that loads weights has no network and no key. One that sends API requests has the network and that key, and
loads no weights.
"""

import os
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil
from huggingface_hub import constants as hub

from harness.cache_layout import Area, cache_root
from harness.errors import InputError
from harness.files import data_folder
from harness.jobs.base import Job
from harness.jobs.cache import Cache
from harness.jobs.launchers import images
from harness.jobs.launchers.processes import Command
from harness.jobs.options import Container, Options

_MEMORY_SHARE = 0.8
_NO_GPU = (
    "the container finds no GPU; install the NVIDIA Container Toolkit (for Podman, also run `nvidia-ctk cdi generate`) "
    "and use a CUDA image, or use --device cpu"
)


class Containers:
    def __init__(self, options: Options, settings: Container, cache: Cache, jobs: Sequence[Job]) -> None:
        self.program, self.cache, self.jobs = images.engine(), cache, jobs
        if settings.image:
            cache.mark_foreign()
        self.devices = images.devices(options.device)
        self.memory = (
            settings.memory or f"{int(psutil.virtual_memory().total * _MEMORY_SHARE) // len(self.devices) >> 20}m"
        )

    def for_models(self) -> list[Command]:
        inputs = {path for job in self.jobs for path in _inputs(job) if not path.is_relative_to(self.cache.root)}
        outermost = sorted(path for path in inputs if not any(parent in inputs for parent in path.parents))
        words = ["--network", "none", *(word for path in outermost for word in _mount(path, ",readonly"))]
        words += ["--env", "HF_HUB_OFFLINE=1", "--env", f"HF_HUB_CACHE={Path(hub.HF_HUB_CACHE).absolute()}"]
        words += ["--env", "OMP_NUM_THREADS"] if "OMP_NUM_THREADS" in os.environ else []
        if folder := data_folder():
            words += ["--env", f"HARNESS_DATA={folder}"]
        return [self._command([*words, *self._gpu(device)], device.partition(":")[0]) for device in self.devices]

    def for_remote(self) -> Command | None:
        models = [model for job in self.jobs for model in job.models if model.IS_REMOTE]
        if not models:
            return None
        Area.REPLIES.path.mkdir(parents=True, exist_ok=True)
        words = dict.fromkeys(word for model in models for word in model.container_options())
        return self._command([*words, *_mount(Area.REPLIES.path)], "cpu")

    def _gpu(self, device: str) -> list[str]:
        if device == "cpu":
            return []
        number = device.partition(":")[2] or "0"
        return ["--device", f"nvidia.com/gpu={number}"] if self.program == "podman" else ["--gpus", f"device={number}"]

    def _command(self, own: Sequence[str], device: str) -> Command:
        name = f"harness-{uuid.uuid4().hex[:12]}"
        self.cache.root.mkdir(parents=True, exist_ok=True)
        words = [self.program, "run", "--rm", "--interactive", "--init", "--name", name, "--label", "harness=worker"]
        words += ["--read-only", "--tmpfs", "/tmp", "--cap-drop", "ALL", "--security-opt", "no-new-privileges"]
        words += ["--memory", self.memory, "--memory-swap", self.memory, "--pids-limit", "2048", "--shm-size", "2g"]
        words += ["--security-opt", "label=disable"]  # SELinux would deny it the mounts, unless they were relabelled
        words += ["--user", f"{os.getuid()}:{os.getgid()}"]
        if self.program == "podman":
            words += [
                "--http-proxy=false",
                "--read-only-tmpfs=false",
                *(["--userns", "keep-id"] if os.getuid() else []),
            ]
        words += ["--env", f"HARNESS_CACHE={cache_root()}"]
        return Command(
            [*words, *own, *_mount(self.cache.root), str(self.cache.image)],
            device,
            stop=[self.program, "kill", name],
            no_device=_NO_GPU,
            out_of_memory=f"its container may use {self.memory}, so raise --memory or use a smaller model",
        )


def _mount(path: Path, flags: str = "") -> list[str]:
    """At the same path as on the host, so that a job means the same files in both."""
    if any(mark in str(path) for mark in ',"\n'):
        raise InputError(f"a container can't be given {path}, for the comma or quotation mark in it; rename it")
    return ["--mount", f"type=bind,source={path.resolve()},target={path}{flags}"]


def _inputs(job: Job) -> Iterator[Path]:
    for folder in (folder for model in job.models for folder in model.folders()):
        yield folder
        # The hub's cache keeps its files elsewhere.
        links = (link for link in [*folder.glob("*"), *folder.glob("*/*")] if link.is_symlink() and link.is_file())
        yield from (Path(os.path.normpath(link.parent / link.readlink())) for link in links)
    yield from job.files()
