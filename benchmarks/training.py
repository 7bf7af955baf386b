"""The speed table's lines on training. Each is a few steps of a stage."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks import timing
from benchmarks.timing import Line, same_numbers
from benchmarks.trainers import WARMING_STEPS, Contest, labelled_row, masked_row, next_token_row
from benchmarks.workloads import Workloads
from harness.allocator import own_process
from harness.backends.local.adapters.files import has_adapters_library
from harness.backends.local.model import LocalModel
from harness.backends.local.tokenizer import load_tokenizer
from harness.batching import length_grouped
from harness.training.stages.base import TaskItems
from harness.training.stages.causal_lm import CausalLM
from harness.training.stages.classification import ClassificationStage
from harness.training.stages.masked_lm import MaskedLM
from harness.training.stages.text import Blocks

_CHECKED_STEPS, _CHECKED_LENGTH = 3, 32
_SICK_TRAIN_ITEMS = 4439


def _steps(loads: Workloads) -> int:
    return WARMING_STEPS + min(loads.count(4), 50)


def _line(work: str, against: str, contest: Contest, few: Any) -> Line:
    """First the two must agree on `few` examples, in steps of two."""
    own_process()  # The allocator is set as the command sets it, and only while harness trains.
    small = replace(contest, stage=contest.stage.model_copy(update={"batch_size": 2}), data=few)
    check = same_numbers(*small.losses_without_dropout())
    timed = replace(contest, clock=timing.clock)
    return Line(work, against, timed.ours()[0], timed.theirs()[0], f"without dropout, losses {check}")


def _blocks(model: LocalModel, loads: Workloads, count: int, length: int, frame: Callable[[Any], Any]) -> Blocks:
    examples = loads.sample("snli", count * length // 10)
    (tokens,) = load_tokenizer(model).plain([" ".join(" ".join(each.item.texts.values()) for each in examples)])
    size = length - len(frame(()))
    blocks = [np.array(frame(part.tolist()), np.int32) for part in np.resize(tokens, (count, size))]
    return Blocks(blocks, [blocks[0][:8]], 1, len(tokens))


def _text_line(
    contest: Callable[[Blocks], Contest], stage: Any, blocks: Callable[[int, int], Blocks], steps: int
) -> Line:
    data, few = blocks(steps * stage.batch_size, stage.block_size), blocks(2 * _CHECKED_STEPS, _CHECKED_LENGTH)
    work = f"`{stage.stage}`, {steps - WARMING_STEPS} steps of {stage.batch_size} × {stage.block_size} tokens"
    return _line(work, "Trainer", contest(data), few)


def causal_lm(model: LocalModel, device: str, loads: Workloads) -> Iterator[Line]:
    stage = CausalLM.model_construct(stage="causal-lm", corpus=())
    contest = partial(Contest, stage, model, row=next_token_row, device=device)
    yield _text_line(contest, stage, partial(_blocks, model, loads, frame=tuple), _steps(loads))


def masked_lm(model: LocalModel, device: str, loads: Workloads) -> Iterator[Line]:
    """The default batch of 8 would take minutes."""
    stage = MaskedLM.model_construct(stage="masked-lm", corpus=(), epochs=1, batch_size=2)
    contest = partial(Contest, stage, model, row=masked_row, device=device)
    yield _text_line(contest, stage, partial(_blocks, model, loads, frame=load_tokenizer(model).wrap), _steps(loads))


def classification(adapter: str | None, model: LocalModel, device: str, loads: Workloads) -> Iterator[Line]:
    """The first batches of an epoch of SICK-NL, which both sides get grouped by length."""
    if adapter and not has_adapters_library():
        return
    stage = ClassificationStage(
        stage="classification", adapter=adapter, learning_rate=5e-4 if adapter else 3e-5, epochs=1
    )
    examples, tokenizer = loads.sample("sick-nl", _SICK_TRAIN_ITEMS, "train"), load_tokenizer(model)
    labels = tuple(sorted({str(example.label) for example in examples}))

    def data_of(indices: Sequence[int]) -> Any:
        pairs = [(first, second) for first, second in (examples[index].item.texts.values() for index in indices)]
        targets = [labels.index(str(examples[index].label)) for index in indices]
        return stage.data(tokenizer, TaskItems(labels, (pairs, targets), (pairs[:2], targets[:2])), 0)

    batches = length_grouped(data_of(range(len(examples))).lengths, stage.batch_size, 0, 0)[: _steps(loads)]
    contest = Contest(stage, model, data_of([i for batch in batches for i in batch]), labelled_row, labels, device)
    work = f"`classification` of SICK-NL, {adapter or 'whole'}, {len(batches) - WARMING_STEPS} steps"
    against = f"{'AdapterTrainer' if adapter else 'Trainer'}, grouped by length"
    yield _line(work, against, contest, data_of(range(2 * _CHECKED_STEPS)))


LINES: dict[str, tuple[str, Callable[[LocalModel, str, Workloads], Iterator[Line]]]] = {
    "causal-lm": ("gpt2", causal_lm),
    "masked-lm": ("masked", masked_lm),
    "classification": ("bert", partial(classification, None)),
    "adapter": ("bert", partial(classification, "seq_bn")),
}
