"""Keeping costly work (training, probes and written corpora) when harness or its libraries change.

Such a job's key holds no environment. Under a new one, the job works out its evidence again, which takes a small
part of its time, and is redone only if that has changed.
"""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from harness.backends.base import Model, Session
from harness.backends.journal import Journal
from harness.backends.local.hub import fetch_tokenizer
from harness.backends.local.model import LocalModel
from harness.backends.requests import Embed, Score
from harness.cache_layout import UNFINISHED
from harness.jobs.base import Evidence, Output, Workspace
from harness.jobs.cache import clear, earlier_output

# Changing any of these makes all stored evidence disagree.
_PASSAGE = (
    "The ferry left at seven, and by noon the fog had lifted. Anna counted twelve gulls on the rail while her brother "
    "read aloud from a book about clocks, although nobody on the deck was listening to him any more."
)
_SAMPLED_NUMBERS = 256


def model_sample(model: Model, with_head: bool, work: Workspace) -> list[float]:
    words, counter = _PASSAGE.split(), model.counter()
    texts = [" ".join(words[:count]) for count in (1, 2, 4, 8, 16, 32, len(words))]
    texts = [text for text in texts if counter.fits(Embed([f"{text} and so on"]))] or texts[:1]
    if with_head:
        return thinned(model.answer(Score([(text, [" and", " so"]) for text in texts]), quietly(work)))
    return thinned(model.answer(Embed(texts), quietly(work)))


def thinned(numbers: object) -> list[float]:
    flat = np.ravel(np.asarray(numbers, float))
    sample: list[float] = flat[:: 1 + len(flat) // _SAMPLED_NUMBERS].tolist()
    return sample


def quietly(work: Workspace) -> Session:
    """For a request that is no part of the job's own work."""
    return Session(work.device, work.spending, kept=work.kept)


def reuse(work: Workspace, evidence: Evidence, trusts: Callable[[Output | None, Path], bool]) -> Output | None:
    """The job's earlier output, if it still holds. Otherwise its folder is left with only work that can be continued.

    `trusts` judges work that has no evidence, from its output if it was finished.
    """

    def holds(output: Output, folder: Path) -> bool:
        return evidence.agrees(output.evidence) if output.evidence else trusts(output, folder)

    work.check_inputs()
    if output := earlier_output(work.folder, holds):
        output.evidence = output.evidence or evidence
        return output
    record = Journal(work.folder / UNFINISHED / "evidence")
    begun_with = next(map(Evidence.model_validate, record.entries()), None)
    if not (evidence.agrees(begun_with) if begun_with else trusts(None, work.folder)):
        clear(work.folder)
    record.add(evidence.model_dump())
    return None


def was_read_well(model: LocalModel) -> bool:
    """The harness that left no evidence misread these keys of transformers 5, and the modules that PEFT saves whole."""
    config = json.loads((fetch_tokenizer(model) / "config.json").read_bytes())
    if model.adapter and json.loads((model.adapter.folder / "adapter_config.json").read_bytes()).get("modules_to_save"):
        return False
    return not config.keys() & {"rope_parameters", "scale_decoder_outputs"}
