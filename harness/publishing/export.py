"""A result's chosen checkpoint, copied from the cache to a folder that transformers or adapters loads."""

import shutil
import tempfile
from pathlib import Path

from harness.backends.local.adapters.files import is_adapter
from harness.backends.local.source import folder_hash
from harness.errors import HarnessError, InputError
from harness.jobs.cache import checkpoint_folders
from harness.publishing.model_card import BASE_FOLDER, model_card
from harness.results.format import Checkpoint, Result
from harness.results.privacy import clean_configs
from harness.results.store import read_submission


def export(folder: Path, target: Path, seed: int | None) -> None:
    result = _trained_result(folder)
    if seed is None:
        seed = result.seeds[0]
    if seed not in result.seeds:
        raise InputError(f"{folder} has no seed {seed}; use one of: {', '.join(map(str, result.seeds))}")
    if target.exists() and any(target.iterdir()):
        raise InputError(f"{target} is not empty; name a new folder")
    *earlier, last = result.lineage(seed)
    chosen = _cached(last)
    base = None
    if is_adapter(chosen):  # a stage that trained the whole model has made the adapter's base
        base = next((each for each in map(_cached, reversed(earlier)) if not is_adapter(each)), None)
    target.absolute().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.absolute().parent, prefix=f".{target.name}.") as scratch:
        draft = shutil.copytree(chosen, Path(scratch, "draft"))
        if base:
            shutil.copytree(base, draft / BASE_FOLDER)
        clean_configs(draft)
        (draft / "README.md").write_text(model_card(result, seed, chosen, bool(base)), encoding="utf-8")
        target.mkdir(exist_ok=True)
        for file in draft.iterdir():
            file.rename(target / file.name)


def _trained_result(folder: Path) -> Result:
    found = list(read_submission(folder).values())
    if len(found) > 1:
        raise InputError(f"each task chooses its own checkpoint; name one result, such as {found[0].folder}")
    result = found[0].result
    if result.status != "complete":
        raise InputError(f"{folder} is not complete, but {result.status}; run its submission again")
    if not result.training:
        raise InputError(f"{folder} is of a submission without `training`, so it has no checkpoint of its own")
    return result


def _cached(checkpoint: Checkpoint) -> Path:
    for folder in checkpoint_folders(checkpoint.weights):
        if folder.is_dir() and folder_hash(folder) == checkpoint.weights:
            return folder
    raise HarnessError(
        "this result's checkpoint is not in the cache, or is damaged; set HARNESS_CACHE to the cache that it ran with, "
        "or run its submission again"
    )
