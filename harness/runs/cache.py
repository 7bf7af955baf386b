"""The cache of finished jobs and baselines, each named by the hash of all that can change its output."""

import contextlib
import os
import platform
import shutil
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, TypeAdapter, ValidationError

from harness import __version__
from harness.data.dataset import Dataset
from harness.files import UNFINISHED, cache_root, mark_used, write_atomic
from harness.hashing import digest
from harness.results.format import Prediction, Reading, Training
from harness.scoring import baselines
from harness.types import Answer

IMAGE_VARIABLE = "HARNESS_IMAGE_ID"
_PREDICTIONS = TypeAdapter(list[Prediction])


class Output(BaseModel):
    """What a job gave, and where and how it ran."""

    answers: list[list[Answer]] = []
    texts: list[str] = []
    cut_off: int = 0
    training: Training | None = None
    readings: list[Reading] = []
    losses: list[float] = []
    files: dict[str, int] = {}
    """The size of each file that it left in its folder."""
    seconds: float = 0
    device: str = ""
    versions: dict[str, str] = {}
    parameters: int | None = None
    cost: float | None = None


def versions(*packages: str) -> dict[str, str]:
    return {"harness": __version__, "python": platform.python_version()} | {name: version(name) for name in packages}


def current_image() -> str | None:
    return os.environ.get(IMAGE_VARIABLE) or None


@contextlib.contextmanager
def jobs_of_image(image: str | None) -> Iterator[None]:
    """Each image has its own jobs, so a container can't write to others, and a result ran in the image it names."""
    before, os.environ[IMAGE_VARIABLE] = current_image(), image or current_image() or ""
    try:
        yield
    finally:
        os.environ[IMAGE_VARIABLE] = before or ""


def job_folder(key: str) -> Path:
    image = current_image()
    return (cache_root() / "images" / image[:16] if image else cache_root()) / "jobs" / key


def cached_output(key: str) -> Output | None:
    """The output is written last, so it marks the job as done. A damaged entry counts as none."""
    mark_used(job_folder(key))
    return _output_in(job_folder(key))


def _output_in(folder: Path) -> Output | None:
    try:
        output = Output.model_validate_json((folder / "output.json").read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
    kept = output.training.kept if output.training else []
    has_weights = all(any((folder / checkpoint.name).glob("*.safetensors")) for checkpoint in kept)
    return output if has_weights and output.files.items() <= _files(folder).items() else None


def _files(folder: Path) -> dict[str, int]:
    own = (entry for entry in folder.iterdir() if entry.name not in ("lock", "output.json", UNFINISHED))
    files = (file for entry in own for file in [entry, *entry.rglob("*")] if file.is_file())
    return {file.relative_to(folder).as_posix(): file.stat().st_size for file in files}


def checkpoint_folders(weights: str | None) -> Iterator[Path]:
    """Where training jobs have put a checkpoint with this hash."""
    for folder in [*sorted(cache_root().glob("jobs/train-*")), *sorted(cache_root().glob("images/*/jobs/train-*"))]:
        if (output := _output_in(folder)) and output.training:
            yield from (folder / each.name for each in output.training.kept if each.weights == weights)


def build_once(key: str, build: Callable[[Path], Output]) -> Output:
    """The job's output, from the cache or else from `build`. A second process waits, and does not repeat the work."""
    folder = job_folder(key)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        output = cached_output(key)
        if output is None:
            if (folder / "output.json").exists():  # it was done once, so nothing in it is work to continue
                for damaged in _files(folder):
                    (folder / damaged).unlink()
                (folder / "output.json").unlink()
            output = build(folder)
            for leftover in folder.rglob(".*.tmp"):
                leftover.unlink()
            output.files = _files(folder)
            write_atomic(folder / "output.json", output.model_dump_json(exclude_defaults=True))
            shutil.rmtree(folder / UNFINISHED, ignore_errors=True)
    return output


def cached_baselines(dataset: Dataset) -> list[Prediction]:
    solved = [[example.item.texts, example.item.choices, example.label] for example in dataset.solved]
    file = cache_root() / "baselines" / f"{digest(baselines.VERSION, dataset.fingerprint, solved)}.json"
    try:
        return _PREDICTIONS.validate_json(file.read_bytes())
    except (FileNotFoundError, ValidationError):
        rows = baselines.baseline_predictions(dataset)
        write_atomic(file, _PREDICTIONS.dump_json(rows))
        return rows
