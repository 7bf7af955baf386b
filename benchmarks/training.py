"""Training against transformers' Trainer and adapters' AdapterTrainer, on the same examples with the same settings.

Each side is timed from the end of its first step to the end of its last, so loading and saving are left out.
"""

import contextlib
import io
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import adapters
import numpy as np
import torch
import transformers

from benchmarks.scoring import Line
from benchmarks.workloads import Workloads
from harness.backends.local.model import LocalModel
from harness.backends.local.tokenizer import load_tokenizer
from harness.training.loop import train
from harness.training.stages.base import Stage, TaskItems
from harness.training.stages.causal_lm import CausalLM
from harness.training.stages.classification import ClassificationData, ClassificationStage
from harness.training.stages.text import Blocks


class _Clock(transformers.TrainerCallback):
    def __init__(self) -> None:
        self.ends: list[float] = []

    def on_step_end(self, *arguments: Any, **more: Any) -> None:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        self.ends.append(time.perf_counter())

    @contextlib.contextmanager
    def watch(self, total: int, unit: str) -> Iterator[Any]:
        yield self.on_step_end

    @property
    def seconds(self) -> float:
        return (self.ends[-1] - self.ends[0]) * len(self.ends) / (len(self.ends) - 1)


def _ours(
    stage: Stage, model: LocalModel, data: Blocks | ClassificationData, labels: Sequence[str], device: str
) -> tuple[float, float]:
    clock = _Clock()
    with tempfile.TemporaryDirectory() as folder:
        log = train(stage, model, data, labels, 0, Path(folder), torch.device(device), clock.watch)
    return clock.seconds, log.checkpoints[-1].train_loss


def _theirs(trainer: Any, stage: Stage, device: str, grouped: bool = False, **parts: Any) -> tuple[float, float]:
    clock = _Clock()
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        settings = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=stage.batch_size,
            num_train_epochs=1,
            learning_rate=stage.learning_rate,
            weight_decay=stage.weight_decay,
            warmup_ratio=stage.warmup,
            group_by_length=grouped,
            use_cpu=device == "cpu",
            save_strategy="no",
            report_to=[],
            disable_tqdm=True,
        )
        loss = trainer(args=settings, callbacks=[clock], **parts).train().training_loss
    return clock.seconds, loss


def _line(work: str, against: str, ours: tuple[float, float], theirs: tuple[float, float]) -> Line:
    """The two draw other dropout masks and orders, so their losses are alike, and not equal."""
    return Line(work, against, ours[0], theirs[0], f"mean loss {ours[1]:.2f} and {theirs[1]:.2f}")


def causal_lm(model: LocalModel, device: str, loads: Workloads) -> Line:
    stage = CausalLM.model_construct(stage="causal-lm", corpus=())
    count = min(loads.count(14), 400)
    text = " ".join(" ".join(example.item.texts.values()) for example in loads.sample("snli", count * 20))
    tokens = np.array(load_tokenizer(model).plain([text])[0], np.int32)
    blocks = list(tokens[: count * stage.block_size].reshape(count, -1))
    ours = partial(_ours, stage, model, Blocks(blocks, [blocks[0][:8]], 1, len(tokens)), (), device)
    before = ours()
    rows = [{"input_ids": block.tolist(), "labels": block.tolist()} for block in blocks]
    network = transformers.AutoModelForCausalLM.from_pretrained(model.name)
    theirs = _theirs(transformers.Trainer, stage, device, model=network, train_dataset=rows)
    return _line(
        f"causal-lm ({count * stage.block_size:,} tokens)", "Trainer", ((before[0] + ours()[0]) / 2, before[1]), theirs
    )


def adapter(model: LocalModel, device: str, loads: Workloads) -> Iterator[Line]:
    stage = ClassificationStage(stage="classification", adapter="seq_bn", learning_rate=1e-3, epochs=1)
    examples, tokenizer = loads.sample("sick-nl", min(loads.count(384), 4439), "train"), load_tokenizer(model)
    labels = sorted({str(example.label) for example in examples})
    pairs = [(first, second) for first, second in (example.item.texts.values() for example in examples)]
    targets = [labels.index(str(example.label)) for example in examples]
    data = stage.data(tokenizer, TaskItems(tuple(labels), (pairs, targets), (pairs[:2], targets[:2])), 0)
    ours = cache(partial(_ours, stage, model, data, labels, device))  # it runs between the two others
    for grouped in (False, True):
        network = adapters.AutoAdapterModel.from_pretrained(model.name)
        network.add_adapter("task", "seq_bn")
        network.add_classification_head("task", num_labels=len(labels))
        network.train_adapter("task")
        parts = {
            "model": network,
            "train_dataset": [each | {"labels": target} for each, target in zip(data.train, targets, strict=True)],
            "data_collator": transformers.DataCollatorWithPadding(tokenizer.raw),
        }
        theirs = _theirs(adapters.AdapterTrainer, stage, device, grouped, **parts)
        against = "AdapterTrainer" + ", group_by_length" * grouped
        yield _line(f"An adapter epoch on SICK-NL ({len(examples):,} items)", against, ours(), theirs)
