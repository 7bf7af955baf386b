"""A submission with its names resolved to content: commits, hashes and addresses."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.data.corpus import content_hash
from harness.errors import InputError
from harness.hashing import digest
from harness.models.adapter_files import is_adapter
from harness.models.endpoint import resolve_endpoint
from harness.models.source import LocalModel, has_tokenizer, resolve, resolve_adapter
from harness.models.tokenizer import load_tokenizer
from harness.models.untrained import untrained
from harness.runs.jobs import AnyModel
from harness.specs.base import FileSpec
from harness.specs.models import Api, Repository, Weights
from harness.specs.submission import Submission
from harness.specs.task import Task
from harness.types import Grants


@dataclass(frozen=True)
class Entrant:
    submission: Submission
    model: AnyModel
    elaborator: AnyModel | None
    checkpoints: dict[str, LocalModel]
    """Those that the submission brings along, trained elsewhere."""
    corpus_hashes: list[str]
    initialisations: dict[int, AnyModel]
    """If the model is not pretrained, its random weights for each seed."""

    def model_for(self, seed: int) -> AnyModel:
        return self.initialisations.get(seed, self.model)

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


def resolve_model(file: FileSpec, path: list[str], spec: Weights | Api, grants: Grants, seed: int = 0) -> AnyModel:
    """The model that `file` names under the keys `path`."""
    key = "base_url" if isinstance(spec, Api) else "name"
    try:
        if isinstance(spec, Api):
            return resolve_endpoint(spec, grants.hosts)
        model = resolve(spec, spec.dtype, grants.code)
        model, key = model if spec.pretrained else untrained(model, seed), "adapter"
        return model.adapted(resolve_adapter(spec.adapter, model)) if spec.adapter else model
    except InputError as error:
        raise file.fault([*path, key], str(error)) from None


def resolve_entrant(submission: Submission, grants: Grants) -> Entrant:
    hashes = corpus_hashes(submission)
    spec, seeds = submission.model, submission.run_seeds
    model, elaborator, initialisations = resolve_model(submission, ["model"], spec, grants, seeds[0]), None, {}
    if isinstance(spec, Weights) and not spec.pretrained:
        initialisations = {seed: resolve_model(submission, ["model"], spec, grants, seed) for seed in seeds}
    if (imagination := submission.method.imagination) and imagination.model:
        elaborator = resolve_model(submission, ["method", "imagination", "model"], imagination.model, grants)
    checkpoints = {}
    if isinstance(model, LocalModel) and isinstance(submission.model, Weights):
        folders = submission.model.checkpoint_folders
        for folder in folders:
            name = folder.relative_to(Path(os.path.commonpath([each.parent for each in folders]))).as_posix()
            try:
                checkpoints[name] = _resolve_checkpoint(model, folder)
            except InputError as error:
                raise submission.fault(["model", "checkpoints"], str(error)) from None
    return Entrant(submission, model, elaborator, checkpoints, hashes, initialisations)


def needs_adapters_library(entrant: Entrant, tasks: Sequence[Task]) -> bool:
    stages = [stage for grid in entrant.submission.training for stage in grid.options]
    stages += [task.judge.training for task in tasks if task.judge]
    models = [entrant.model, entrant.elaborator, *entrant.checkpoints.values()]
    ready = [model.adapter.library for model in models if isinstance(model, LocalModel) and model.adapter]
    return "adapters" in [*ready, *(stage.adapter_library for stage in stages)]


def _resolve_checkpoint(base: LocalModel, folder: Path) -> LocalModel:
    """One that was trained elsewhere: an adapter for the base, or a whole model."""
    if is_adapter(folder):
        return base.adapted(resolve_adapter(Repository.from_argument(folder), base))
    model = resolve(Repository.from_argument(folder), base.dtype, base.trusted)
    if has_tokenizer(folder):
        return model
    model = replace(model, tokenizer_of=base)
    rows, tokenizer = load_tokenizer(model).shape.vocabulary, load_tokenizer(base)
    # One more row is taken for a pad token, which no text holds.
    if rows not in (tokenizer.shape.vocabulary, len(tokenizer.raw), len(tokenizer.raw) + 1):
        raise InputError(
            f"{folder} has {rows:,} tokens and no tokenizer, and that of {base.name} has {len(tokenizer.raw):,}; "
            "save its own tokenizer in it"
        )
    return model
