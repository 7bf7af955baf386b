"""A submission with its names resolved to content: commits, hashes and addresses."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.data.corpus import content_hash
from harness.errors import InputError
from harness.hashing import digest
from harness.models.endpoint import resolve_endpoint
from harness.models.source import LocalModel, folder_hash, resolve
from harness.runs.jobs import AnyModel
from harness.specs.models import Api, Weights
from harness.specs.submission import Submission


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
            [stage.model_dump(exclude={"corpus"}) for stage in submission.training],
            self.corpus_hashes,
            submission.method.model_dump(mode="json", exclude={"imagination": {"model"}}),
            submission.run_seeds,
        )[:16]


def corpus_hashes(submission: Submission) -> list[str]:
    hashes = []
    for number, stage in enumerate(submission.training):
        try:
            hashes.append(digest(sorted(map(content_hash, stage.corpus))))
        except InputError as error:
            raise submission.fault(["training", number, "corpus"], str(error)) from None
    return hashes


def resolve_entrant(submission: Submission, allowed_hosts: Sequence[str]) -> Entrant:
    def model_at(path: list[str], spec: Weights | Api) -> AnyModel:
        try:
            return resolve_endpoint(spec, allowed_hosts) if isinstance(spec, Api) else resolve(spec)
        except InputError as error:
            raise submission.fault([*path, "base_url" if isinstance(spec, Api) else "name"], str(error)) from None

    hashes = corpus_hashes(submission)
    imagination = submission.method.imagination
    model = model_at(["model"], submission.model)
    elaborator = (
        model_at(["method", "imagination", "model"], imagination.model) if imagination and imagination.model else None
    )
    checkpoints = {}
    if isinstance(model, LocalModel) and isinstance(submission.model, Weights):
        folders = submission.model.checkpoint_folders
        for folder in folders:
            name = folder.relative_to(Path(os.path.commonpath([each.parent for each in folders]))).as_posix()
            checkpoints[name] = model.checkpoint(folder, folder_hash(folder))
    return Entrant(submission, model, elaborator, checkpoints, hashes)
