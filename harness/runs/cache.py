"""The cache of finished jobs and baselines. An entry is named by the hash of its inputs, and checked by its content."""

import contextlib
import math
import shutil
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from harness.data.dataset import Dataset
from harness.files import UNFINISHED, cache_root, mark_used, write_atomic
from harness.hashing import checksum_holds, digest, file_sha256, file_stamp, with_checksum
from harness.models.source import folder_hash
from harness.results.format import Prediction, Reading, Training
from harness.runs.environment import IMAGE_VARIABLE as IMAGE_VARIABLE
from harness.runs.environment import current_image as current_image
from harness.runs.environment import environment, installed
from harness.runs.environment import jobs_of_image as jobs_of_image
from harness.runs.environment import versions as versions
from harness.scoring import baselines
from harness.types import Answer

_LOCK, _OUTPUT, _VERIFIED = "lock", "output.json", "verified"
_LARGE_BYTES = 2**26


class Evidence(BaseModel):
    """What a costly job's inputs come to under some code and libraries. Its work outlasts them while this holds."""

    tokens: str
    """A hash of all that must stay exactly the same."""
    numbers: list[float]
    """A sample of what the model computes."""
    tolerance: float = 1e-3

    def agrees(self, other: "Evidence") -> bool:
        if (self.tokens, len(self.numbers)) != (other.tokens, len(other.numbers)):
            return False
        return math.dist(self.numbers, other.numbers) <= self.tolerance * math.hypot(*self.numbers)


class Output(BaseModel):
    """What a job gave, and where and how it ran."""

    answers: list[list[Answer]] = []
    texts: list[str] = []
    cut_off: int = 0
    training: Training | None = None
    readings: list[Reading] = []
    losses: list[float] = []
    checksums: dict[str, str] = {}
    """The SHA-256 of each file that it left in its folder."""
    evidence: Evidence | None = None
    environments: list[str] = []
    """The one that it was made under, and those under which its evidence was found to hold."""
    seconds: float = 0
    device: str = ""
    versions: dict[str, str] = {}
    parameters: int | None = None
    cost: float | None = None


def job_folder(key: str) -> Path:
    image = current_image()
    return (cache_root() / "images" / image[:16] if image else cache_root()) / "jobs" / key


def cached_output(key: str, thorough: bool = False) -> Output | None:
    """What the job gives under this environment, if that is known."""
    output = stored_output(key, thorough)
    return output if output and environment() in output.environments else None


def stored_output(key: str, thorough: bool = False) -> Output | None:
    """What the job gave under any environment. A damaged entry counts as none."""
    mark_used(job_folder(key))
    return _intact_output(job_folder(key), thorough)


def read_output(folder: Path) -> Output | None:
    """The output is written last, so it marks the job as done. The files beside it are not checked here."""
    try:
        data = (folder / _OUTPUT).read_bytes()
        output = Output.model_validate_json(data)
    except (OSError, ValidationError):
        return None
    predates_checksums = data.startswith((b'{"training"', b'{"losses"', b'{"texts"')) and not output.environments
    return output if predates_checksums or checksum_holds(data, folder.name.partition(".")[0]) else None


def _intact_output(folder: Path, thorough: bool) -> Output | None:
    """Unless `thorough`, a large entry is read only if something has written to it since it was last read."""
    if not (output := read_output(folder)):
        return None
    try:
        stamps = {name: file_stamp(file) for name, file in _files(folder).items()}
        is_large = sum(size for _, size, _, _ in stamps.values()) > _LARGE_BYTES
        state, mark = digest(stamps, output.checksums).encode(), folder / _VERIFIED
        is_marked = is_large and mark.exists() and mark.read_bytes() == state
        if is_marked and not thorough:
            return output
        has_files = all(file_sha256(folder / name) == checksum for name, checksum in output.checksums.items())
        is_intact = has_files and (not output.training or has_checkpoints(folder, output.training))
    except OSError:
        return None
    with contextlib.suppress(OSError):  # The mark only saves time.
        if not is_intact:
            mark.unlink()
        elif is_large and not is_marked:
            mark.write_bytes(state)
    return output if is_intact else None


def has_checkpoints(folder: Path, training: Training) -> bool:
    places = {folder / checkpoint.name: checkpoint.weights for checkpoint in training.kept}
    return all(place.is_dir() and folder_hash(place) == weights for place, weights in places.items())


def _contents(folder: Path) -> list[Path]:
    """The output comes first, so that an entry stops being done before it loses a file."""
    return sorted((each for each in folder.iterdir() if each.name != _LOCK), key=lambda each: each.name != _OUTPUT)


def _files(folder: Path) -> dict[str, Path]:
    own = (entry for entry in _contents(folder) if entry.name not in (_OUTPUT, _VERIFIED, UNFINISHED))
    files = (file for entry in own for file in [entry, *entry.rglob("*")] if file.is_file())
    return {file.relative_to(folder).as_posix(): file for file in files}


def checkpoint_folders(weights: str | None) -> Iterator[Path]:
    """Where training jobs have put a checkpoint with this hash."""
    for folder in [*sorted(cache_root().glob("jobs/train-*")), *sorted(cache_root().glob("images/*/jobs/train-*"))]:
        if (output := read_output(folder)) and output.training:
            yield from (folder / each.name for each in output.training.kept if each.weights == weights)


def build_once(key: str, build: Callable[[Path], Output]) -> Output:
    """The job's output, from the cache or else from `build`. A second process waits, and does not repeat the work."""
    folder = job_folder(key)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / _LOCK):
        if output := cached_output(key):
            return output
        if (folder / _OUTPUT).exists() and not stored_output(key, thorough=True):
            clear(folder)
        output = build(folder)
        for leftover in folder.rglob(".*.tmp"):
            leftover.unlink()
        output.checksums = {name: file_sha256(file) for name, file in _files(folder).items()}
        output.environments = [*output.environments, environment()]
        write_atomic(folder / _OUTPUT, with_checksum(output.model_dump_json(exclude_defaults=True).encode(), key))
        shutil.rmtree(folder / UNFINISHED, ignore_errors=True)
    return output


def earlier_output(folder: Path, holds: Callable[[Output, Path], bool]) -> Output | None:
    """What this job gave under another environment, if that still `holds`.

    One that does not is set aside, since stored results may have chosen it, and its environment may come back.
    """
    if output := _intact_output(folder, thorough=True):
        if holds(output, folder):
            return output
        _move(folder, folder.with_name(f"{folder.name}.{uuid.uuid4().hex[:8]}"))
    for aside in sorted(folder.parent.glob(f"{folder.name}.*")):
        if (output := _intact_output(aside, thorough=True)) and holds(output, aside):
            clear(folder)
            _move(aside, folder)
            aside.rmdir()
            return output
    return None


def _move(folder: Path, target: Path) -> None:
    target.mkdir(exist_ok=True)
    for each in reversed(_contents(folder)):
        each.rename(target / each.name)


def clear(folder: Path) -> None:
    """Remove all of a job's work, finished or not."""
    for each in _contents(folder):
        if each.is_dir():
            shutil.rmtree(each)
        else:
            each.unlink()


class _Baselines(BaseModel):
    rows: list[Prediction]


def cached_baselines(dataset: Dataset) -> list[Prediction]:
    solved = [[example.item.texts, example.item.choices, example.label] for example in dataset.solved]
    file = cache_root() / "baselines" / f"{digest(installed(), dataset.fingerprint, solved)}.json"
    mark_used(file)
    with contextlib.suppress(OSError):
        if checksum_holds(data := file.read_bytes(), file.name):
            return _Baselines.model_validate_json(data).rows
    found = _Baselines(rows=baselines.baseline_predictions(dataset))
    write_atomic(file, with_checksum(found.model_dump_json().encode(), file.name))
    return found.rows
