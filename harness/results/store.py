"""Reading and writing a result's folder."""

import gzip
import json
import shutil
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import BaseFileLock, FileLock
from pydantic import TypeAdapter, ValidationError

from harness.errors import InputError
from harness.files import replacing, write_atomic
from harness.results.format import RANDOM, SCHEMA_VERSION, Prediction, Result

Lines = Literal["predictions", "dev", "baselines"]

OVERALL_BEST = "_overall-best"
"""The folder, beside a submission's tasks, for the one candidate that is best on dev over all of them."""
MAX_UNPACKED_BYTES = 2**30
_LINES: tuple[Lines, ...] = ("predictions", "dev", "baselines")
_PREDICTION = TypeAdapter(Prediction)


@dataclass(frozen=True)
class Record:
    """Everything in a result's folder."""

    result: Result
    predictions: Sequence[Prediction] = ()
    dev: Sequence[Prediction] = ()
    baselines: Sequence[Prediction] = ()


@dataclass(frozen=True)
class Stored:
    folder: Path
    result: Result


def locked(out: Path) -> BaseFileLock:
    """Held while a folder of results is written or rendered, so that two runs can share it."""
    out.mkdir(parents=True, exist_ok=True)
    return FileLock(out / ".lock")


def read_submission(folder: Path) -> dict[str, Stored]:
    """The results in a submission's folder, or the one in a result's own folder, by task."""
    places = [folder] if (folder / "result.json").exists() else result_folders(folder)
    if not places:
        inner = sorted({file.parent.parent for file in folder.glob("*/*/result.json")})
        fix = f"one submission's folder, such as {inner[0]}" if inner else "a folder such as runs/SUBMISSION"
        raise InputError(f"{folder} {'holds no results' if folder.is_dir() else 'is not a folder'}; name {fix}")
    found: dict[str, Stored] = {}
    for place in places:
        stored = Stored(place, read_result(place))
        if (other := found.setdefault(stored.result.task.name, stored)) is not stored:
            raise InputError(f"{other.folder} and {place} are results of one task; move one of them elsewhere")
    return found


def submission_folders(results: Path) -> list[Path]:
    """The folders in a results folder that hold at least one result."""
    return [folder for folder in sorted(results.glob("[!.]*/")) if result_folders(folder)]


def outdated(result: Result, siblings: Sequence[Result]) -> bool:
    """Whether a later run in the same submission's folder had another model, recipe or method."""
    keyed = [other for other in siblings if other.submission.key]
    return bool(result.submission.key) and result.submission.key != max(keyed, key=lambda r: r.date).submission.key


def result_folders(submission_folder: Path) -> list[Path]:
    return sorted(file.parent for file in submission_folder.glob("*/result.json") if file.parent.name != "previous")


def read_result(folder: Path) -> Result:
    file = folder / "result.json"
    try:
        data = json.loads(file.read_bytes())
        version = data["schema_version"]
        if version > SCHEMA_VERSION:
            raise InputError(
                f"{file} has format {version}, and this harness reads up to {SCHEMA_VERSION}; upgrade harness"
            )
        result = Result.model_validate(data)
    except FileNotFoundError:
        raise InputError(f"{folder} holds no result.json; name a folder that `harness run` wrote") from None
    except ValidationError as error:
        raise _damaged(file, _first_fault(error)) from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise _damaged(file, "it is not JSON with a schema_version") from None
    needed = result.fingerprint, result.data, result.leading in result.metrics, result.n, result.chance is not None
    if result.status == "complete" and not all(needed):
        raise _damaged(file, "it is marked complete but lacks its fingerprint, items or metrics")
    return result


def read_lines(folder: Path, name: Lines) -> list[Prediction]:
    file = next((file for file in _files(folder, name) if file.is_file()), None)
    if file is None:
        raise _damaged(folder, f"{name}.jsonl is missing")
    try:
        with gzip.open(file) if file.suffix == ".gz" else file.open("rb") as stream:
            data = stream.read(MAX_UNPACKED_BYTES + 1)
        if len(data) > MAX_UNPACKED_BYTES:
            raise _damaged(file, f"it has more than {MAX_UNPACKED_BYTES:,} bytes")
        return [_PREDICTION.validate_json(line) for line in data.splitlines() if line]
    except ValidationError as error:
        raise _damaged(file, _first_fault(error)) from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise _damaged(file, "it is cut off, or is not gzip") from None


def read_predictions(folder: Path, result: Result) -> list[Prediction]:
    """The test predictions, checked to be one for each item and seed."""
    predictions = read_lines(folder, "predictions")
    items = {(row.id, row.group, row.label) for row in predictions}
    answered = {(row.id, row.seed) for row in predictions if row.seed in result.seeds}
    if not (len(items) == result.n and len(answered) == len(predictions) == result.n * len(result.seeds) > 0):
        raise _damaged(folder, f"its {len(predictions)} predictions are not one for each of {result.n} items and seed")
    if len({row.score is None for row in predictions}) > 1 or len({type(row.label) for row in predictions}) > 1:
        raise _damaged(folder, "its predictions are not all of one kind")
    needed = {predictions[0].source, RANDOM, *(predictions[0].readings or ())}
    if result.task.kind == "explanation" and any(set(row.readings or ()) != needed for row in predictions):
        raise _damaged(folder, "its predictions do not all have the same readings")
    return predictions


def read_record(folder: Path) -> Record:
    result = read_result(folder)
    if result.status != "complete":
        return Record(result)
    return Record(result, read_predictions(folder, result), read_lines(folder, "dev"), read_lines(folder, "baselines"))


def write_record(folder: Path, record: Record, compress: bool = False) -> None:
    """Replace what the folder holds. result.json is written last, so it never vouches for files that are not there."""
    if (folder / "result.json").exists():
        _keep_if_whole(folder)
        (folder / "result.json").unlink()
    for name in _LINES:
        plain, compressed = _files(folder, name)
        plain.unlink(missing_ok=True)
        compressed.unlink(missing_ok=True)
        if record.result.status == "complete":
            data = b"".join(_PREDICTION.dump_json(row, exclude_defaults=True) + b"\n" for row in getattr(record, name))
            write_atomic(compressed if compress else plain, gzip.compress(data, mtime=0) if compress else data)
    write_atomic(folder / "result.json", record.result.model_dump_json(indent=1) + "\n")
    if record.result.is_whole and _repeats(record.result, folder / "previous"):
        shutil.rmtree(folder / "previous")


def _repeats(result: Result, folder: Path) -> bool:
    """Whether the folder holds a result of the same model, recipe and method on the same items."""
    try:
        other = read_result(folder)
    except InputError:
        return False
    return (other.submission.key, other.fingerprint) == (result.submission.key, result.fingerprint)


def _keep_if_whole(folder: Path) -> None:
    """Copy a whole result to previous/."""
    try:
        if not read_result(folder).is_whole:
            return
    except InputError:
        if (folder / "previous" / "result.json").exists():
            return  # this one is unreadable, and must not displace a good one
    (folder / "previous" / "result.json").unlink(missing_ok=True)
    shutil.rmtree(folder / "previous", ignore_errors=True)
    for file in [*(file for name in _LINES for file in _files(folder, name)), folder / "result.json"]:
        if file.is_file():
            with replacing(folder / "previous" / file.name) as copy:
                try:
                    copy.hardlink_to(file)  # it needs no room, so even on a full disk a stale result gives way
                except OSError:
                    shutil.copyfile(file, copy)


def _files(folder: Path, name: Lines) -> tuple[Path, Path]:
    return folder / f"{name}.jsonl", folder / f"{name}.jsonl.gz"


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    return f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ")


def _damaged(path: Path, why: str) -> InputError:
    return InputError(f"{path} is damaged ({why}); run its submission again, or remove the folder")
