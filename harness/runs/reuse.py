"""Keeping costly work (training, probes and written corpora) when harness or its libraries change.

Such a job's key holds no environment. Under a new one, the job works out its evidence again, which takes a small
part of its time, and is redone only if that has changed.
"""

import contextlib
import hashlib
import json
import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from safetensors import SafetensorError

from harness.files import UNFINISHED
from harness.hashing import digest
from harness.models.journal import Journal
from harness.models.requests import Embed, Score
from harness.models.source import LocalModel, fetch_tokenizer
from harness.models.tokenizer import load_tokenizer
from harness.probing.vocabulary import tokenise
from harness.results.format import Training
from harness.runs.cache import Evidence, Output, clear, earlier_output, has_checkpoints
from harness.runs.jobs import Train, Write
from harness.runs.probe_jobs import Fit
from harness.training.blocks import Blocks
from harness.training.lessons import Lessons
from harness.types import no_progress

if TYPE_CHECKING:
    from harness.models.local import LocalBackend

# Changing any of these makes all stored evidence disagree.
_PASSAGE = (
    "The ferry left at seven, and by noon the fog had lifted. Anna counted twelve gulls on the rail while her brother "
    "read aloud from a book about clocks, although nobody on the deck was listening to him any more."
)
_OPENING_TOKENS = 8
_SAMPLED_NUMBERS = 256
_HALF_PRECISION_TOLERANCE = 0.03
_UNWATCHED = partial(no_progress, "")


def training_evidence(job: Train, data: Blocks | Lessons, backend: "LocalBackend") -> Evidence:
    if isinstance(data, Blocks):
        tokens = digest(
            [[hashlib.sha256(block.data).hexdigest() for block in part] for part in (data.train, data.held_out)]
        )
    else:
        inputs = [[each["input_ids"] for each in part] for part in (data.train, data.dev)]
        tokens = digest(inputs, data.train_targets, data.dev_targets)
    numbers = _model_sample(replace(job.model, dtype="float32"), job.stage.stage == "causal-lm", backend)
    return Evidence(tokens=tokens, numbers=numbers)


def writing_evidence(job: Write, backend: "LocalBackend") -> Evidence:
    """The opening of one reply shows whether text is still drawn in the same way."""
    model, ask = job.model, job.ask
    assert isinstance(model, LocalModel)
    opening = replace(ask, prompts=ask.prompts[:1], max_new_tokens=min(ask.max_new_tokens, _OPENING_TOKENS))
    tokens = digest(load_tokenizer(model).prompts(ask), backend.answer(model, opening, _UNWATCHED))
    evidence = Evidence(tokens=tokens, numbers=_model_sample(model, True, backend))
    if model.dtype != "float32":
        evidence.tolerance = _HALF_PRECISION_TOLERANCE
    return evidence


def probe_evidence(job: Fit) -> Evidence:
    tokenizer, splits = load_tokenizer(job.tokenizer), (job.train, job.dev)
    tokens = digest([tokenise(tokenizer, job.settings, split.explanations) for split in splits])
    rows = [split.feed.rows(range(0, len(split.explanations), 1 + len(split.explanations) // 8)) for split in splits]
    return Evidence(tokens=tokens, numbers=_thinned(np.concatenate(rows)))


def _model_sample(model: LocalModel, with_head: bool, backend: "LocalBackend") -> list[float]:
    words, tokenizer = _PASSAGE.split(), load_tokenizer(model)
    texts = [" ".join(words[:count]) for count in (1, 2, 4, 8, 16, 32, len(words))]
    texts = [text for text in texts if tokenizer.fits(Embed([f"{text} and so on"]))] or texts[:1]
    if with_head:
        return _thinned(backend.answer(model, Score([(text, [" and", " so"]) for text in texts]), _UNWATCHED))
    return _thinned(backend.answer(model, Embed(texts), _UNWATCHED))


def _thinned(numbers: object) -> list[float]:
    flat = np.ravel(np.asarray(numbers, float))
    sample: list[float] = flat[:: 1 + len(flat) // _SAMPLED_NUMBERS].tolist()
    return sample


def reuse(job: Train | Write | Fit, folder: Path, evidence: Evidence, data: Blocks | Lessons | None) -> Output | None:
    """The job's earlier output, if it still holds. Otherwise `folder` is left with only work that can be continued."""

    def holds(output: Output, place: Path) -> bool:
        if output.evidence:
            return evidence.agrees(output.evidence)
        if isinstance(job, Fit):
            return _has_its_loss(job, output, place)
        return _was_read_well(job, output.training, data)

    if output := earlier_output(folder, holds):
        return output
    record = Journal(folder / UNFINISHED / "evidence")
    begun_with = [Evidence.model_validate(entry) for entry in record.entries()]
    log = _unfinished_training(folder) if isinstance(job, Train) else None
    if begun_with:
        can_continue = evidence.agrees(begun_with[0])
    else:
        can_continue = not isinstance(job, Fit) and _was_read_well(job, log, data)
    if not can_continue or (log and not has_checkpoints(folder, log)):
        clear(folder)
    record.add(evidence.model_dump())
    return None


def _unfinished_training(folder: Path) -> Training | None:
    from harness.training.repeating import load_state

    state = load_state(folder)
    return Training.model_validate_json(state["log"]) if state else None


def _was_read_well(job: Train | Write, log: Training | None, data: Blocks | Lessons | None) -> bool:
    """For work without evidence. The harness that did it misread these keys of transformers 5, and PEFT's heads."""
    model = job.model
    assert isinstance(model, LocalModel)
    config = json.loads((fetch_tokenizer(model) / "config.json").read_bytes())
    if config.keys() & {"rope_parameters", "scale_decoder_outputs"}:
        return False
    if model.adapter and model.adapter.library == "peft":
        return not json.loads((model.adapter.folder / "adapter_config.json").read_bytes()).get("modules_to_save")
    if not (log and data):
        return True
    counts = data.documents, data.corpus_tokens, sum(data.lengths), data.held_out_tokens
    return counts == (log.documents, log.corpus_tokens, log.train_tokens, log.held_out_tokens)


def _has_its_loss(job: Fit, output: Output, folder: Path) -> bool:
    """A probe without evidence has no checksums either. Its dev loss vouches for its weights, states and tokens."""
    from harness.probing.fitting import stored_loss

    with contextlib.suppress(OSError, ValueError, LookupError, RuntimeError, SafetensorError):
        loss = stored_loss(job.settings, load_tokenizer(job.tokenizer), job.dev, folder)
        return math.isclose(loss, min(output.losses), rel_tol=1e-4)
    return False
