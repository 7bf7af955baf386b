"""A result's chosen checkpoint, copied from the cache to a folder that transformers or adapters loads."""

import tempfile
from pathlib import Path

from harness.backends.local.adapters.files import is_adapter, read_adapter
from harness.backends.local.model import LocalModel
from harness.backends.local.source import folder_hash, noted_base, resolve
from harness.errors import HarnessError, InputError
from harness.jobs.cache import checkpoint_folders
from harness.publishing.model_card import model_card
from harness.results.format import Checkpoint, Result
from harness.results.privacy import clean_configs
from harness.results.store import read_submission
from harness.specs.repository import Repository
from harness.training.stages.base import STAGES


def export(folder: Path, target: Path, seed: int | None) -> None:
    from harness.backends.local.exporting import write_export

    result = _trained_result(folder)
    if seed is None:
        seed = result.seeds[0]
    if seed not in result.seeds:
        raise InputError(f"{folder} has no seed {seed}; use one of: {', '.join(map(str, result.seeds))}")
    if target.exists() and any(target.iterdir()):
        raise InputError(f"{target} is not empty; name a new folder")
    model, is_named = _chosen(result, seed)
    target.absolute().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.absolute().parent, prefix=f".{target.name}.") as scratch:
        draft = Path(scratch, "draft")
        written = write_export(model, STAGES.load(result.training[-1].stage).LOADER, is_named, draft)
        clean_configs(draft)
        (draft / "README.md").write_text(model_card(result, seed, draft, written), encoding="utf-8")
        target.mkdir(exist_ok=True)
        for file in draft.iterdir():
            file.rename(target / file.name)


def _chosen(result: Result, seed: int) -> tuple[LocalModel, bool]:
    """The model that was scored, and whether its weights are those that the submission names, under an adapter."""
    assert result.model
    *earlier, last = result.lineage(seed)
    chosen = _cached(last)
    if not is_adapter(chosen):
        return resolve(Repository.from_argument(chosen)), False
    adapter = read_adapter(chosen, str(last.weights))
    if trained := next((each for each in map(_cached, reversed(earlier)) if not is_adapter(each)), None):
        return resolve(Repository.from_argument(trained)).adapted(adapter), False
    base = LocalModel(result.model.name, result.model.commit) if result.model.commit else noted_base(adapter)
    if not base:
        raise HarnessError(
            "the model under this adapter has moved, changed or left the cache; run its submission again"
        )
    return base.adapted(adapter), result.submission.spec["model"].get("pretrained", True)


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
