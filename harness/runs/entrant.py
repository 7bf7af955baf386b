"""A submission with its names resolved to content: commits, hashes and addresses."""

import os
from dataclasses import dataclass
from pathlib import Path

from harness.data.corpus import content_hash
from harness.errors import InputError
from harness.hashing import digest
from harness.models.endpoint import resolve_endpoint
from harness.models.source import LocalModel, folder_hash, resolve, resolve_adapter, saved_labels
from harness.models.untrained import untrained
from harness.runs.jobs import AnyModel
from harness.specs.base import FileSpec
from harness.specs.models import Api, Weights
from harness.specs.submission import Submission
from harness.types import Grants


@dataclass(frozen=True)
class Entrant:
    submission: Submission
    model: AnyModel
    elaborator: AnyModel | None
    checkpoints: dict[str, LocalModel]
    """Those that the submission brings along, trained elsewhere."""
    corpus_hashes: list[str]

    @property
    def key(self) -> str:
        submission = self.submission
        return digest(
            [model and model.key for model in (self.model, self.elaborator, *self.checkpoints.values())],
            [stage.model_dump(exclude={"corpus"}) for grid in submission.training for stage in grid.options],
            self.corpus_hashes,
            submission.method.model_dump(mode="json", exclude={"imagination": {"model"}}),
            submission.run_seeds,
        )[:16]


def corpus_hashes(submission: Submission) -> list[str]:
    hashes = []
    for number, grid in enumerate(submission.training):
        try:
            hashes.append(digest(sorted(map(content_hash, grid.corpora))))
        except InputError as error:
            raise submission.fault(["training", number, "corpus"], str(error)) from None
    return hashes


def resolve_model(file: FileSpec, path: list[str], spec: Weights | Api, grants: Grants) -> AnyModel:
    """The model that `file` names under the keys `path`."""
    key = "base_url" if isinstance(spec, Api) else "name"
    try:
        if isinstance(spec, Api):
            return resolve_endpoint(spec, grants.hosts)
        model = resolve(spec, spec.dtype, grants.code)
        model, key = model if spec.pretrained else untrained(model), "adapter"
        return model.adapted(resolve_adapter(spec.adapter, model)) if spec.adapter else model
    except InputError as error:
        raise file.fault([*path, key], str(error)) from None


def resolve_entrant(submission: Submission, grants: Grants) -> Entrant:
    hashes = corpus_hashes(submission)
    model, elaborator = resolve_model(submission, ["model"], submission.model, grants), None
    if (imagination := submission.method.imagination) and imagination.model:
        elaborator = resolve_model(submission, ["method", "imagination", "model"], imagination.model, grants)
    checkpoints = {}
    if isinstance(model, LocalModel) and isinstance(submission.model, Weights):
        folders = submission.model.checkpoint_folders
        for folder in folders:
            name = folder.relative_to(Path(os.path.commonpath([each.parent for each in folders]))).as_posix()
            checkpoints[name] = model.checkpoint(folder, folder_hash(folder), saved_labels(folder))
    return Entrant(submission, model, elaborator, checkpoints, hashes)
