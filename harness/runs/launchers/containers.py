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

from harness.data.fetch import locate
from harness.errors import InputError
from harness.files import cache_root
from harness.models.endpoint import Endpoint
from harness.models.source import LocalModel, fetch_tokenizer
from harness.runs.cache import IMAGE_VARIABLE, job_folder
from harness.runs.jobs import Job, Train
from harness.runs.launchers import images
from harness.runs.launchers.processes import Command
from harness.runs.options import Container, Options
from harness.runs.probe_jobs import Explain, Fit
from harness.specs.training import TextStage

_MEMORY_SHARE = 0.8
_NO_GPU = (
    "the container finds no GPU; install the NVIDIA Container Toolkit (for Podman, also run `nvidia-ctk cdi generate`) "
    "and use a CUDA image, or use --device cpu"
)


class Containers:
    def __init__(self, options: Options, settings: Container, image: str, jobs: Sequence[Job]) -> None:
        self.program, self.image, self.jobs = images.engine(), image, jobs
        self.devices = images.devices(options.device)
        self.memory = (
            settings.memory or f"{int(psutil.virtual_memory().total * _MEMORY_SHARE) // len(self.devices) >> 20}m"
        )

    def for_models(self) -> list[Command]:
        inputs = {path for job in self.jobs for path in _inputs(job) if not path.is_relative_to(job_folder(""))}
        outermost = sorted(path for path in inputs if not any(parent in inputs for parent in path.parents))
        words = ["--network", "none", *(word for path in outermost for word in _mount(path, ",readonly"))]
        words += ["--env", "HF_HUB_OFFLINE=1", "--env", f"HF_HUB_CACHE={Path(hub.HF_HUB_CACHE).absolute()}"]
        words += ["--env", "OMP_NUM_THREADS"] * ("OMP_NUM_THREADS" in os.environ)
        if folder := os.environ.get("HARNESS_DATA"):
            words += ["--env", f"HARNESS_DATA={Path(folder).expanduser().absolute()}"]
        return [self._command([*words, *self._gpu(device)], device.partition(":")[0]) for device in self.devices]

    def for_apis(self) -> Command | None:
        endpoints = [job.model for job in self.jobs if isinstance(job.model, Endpoint)]
        if not endpoints:
            return None
        (replies := cache_root() / "replies").mkdir(parents=True, exist_ok=True)
        network = ["--network", "host"] if any(endpoint.is_loopback for endpoint in endpoints) else []
        key = ["--env", "OPENAI_API_KEY"] if any(endpoint.gets_key for endpoint in endpoints) else []
        return self._command([*network, *key, *_mount(replies)], "cpu")

    def _gpu(self, device: str) -> list[str]:
        if device == "cpu":
            return []
        number = device.partition(":")[2] or "0"
        return ["--device", f"nvidia.com/gpu={number}"] if self.program == "podman" else ["--gpus", f"device={number}"]

    def _command(self, own: Sequence[str], device: str) -> Command:
        name = f"harness-{uuid.uuid4().hex[:12]}"
        job_folder("").mkdir(parents=True, exist_ok=True)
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
        for variable, value in {"HARNESS_CACHE": cache_root(), IMAGE_VARIABLE: self.image}.items():
            words += ["--env", f"{variable}={value}"]
        return Command(
            [*words, *own, *_mount(job_folder("")), self.image],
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
    model = job.tokenizer if isinstance(job, Fit | Explain) else job.model
    if isinstance(model, LocalModel):
        adapter = [model.adapter.folder] if model.adapter else []
        for folder in [fetch_tokenizer(model.base), *filter(None, [model.folder]), *adapter]:
            yield folder
            for link in folder.iterdir() if folder.is_dir() else ():  # the hub's cache keeps its files elsewhere
                if link.is_symlink() and link.is_file():
                    yield Path(os.path.normpath(folder / link.readlink()))
    if isinstance(job, Train) and isinstance(job.stage, TextStage):
        yield from (path.absolute() for corpus in job.stage.corpus if (path := locate(corpus)))
