"""Causal language modelling with AdamW and a linear schedule, as transformers' Trainer does by default."""

import math
import os
import time
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import get_linear_schedule_with_warmup

from harness.errors import HarnessError
from harness.files import replacing
from harness.hashing import digest
from harness.models.devices import is_out_of_memory
from harness.models.loading import load_weights
from harness.models.requests import Watch
from harness.models.source import folder_hash
from harness.models.tokenizer import Tokenizer
from harness.results.format import Checkpoint, Training
from harness.specs.training import CausalLM
from harness.training.blocks import Block, Blocks, total_steps

_PASS_TOKENS = 1024
"""A batch is run in parts of at most this size, on every machine, and their gradients are summed."""
_MAX_GRADIENT_NORM = 1.0


def train(
    stage: CausalLM,
    start: Path,
    tokenizer: Tokenizer,
    blocks: Blocks,
    seed: int,
    folder: Path,
    device: torch.device,
    watch: Watch,
) -> Training:
    """Write each checkpoint into `folder`. If that holds an interrupted run, continue from its last checkpoint."""
    if device.type == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(device.type == "cuda", warn_only=True)
    try:
        return _train(stage, start, tokenizer, blocks, seed, folder, device, watch)
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            raise HarnessError("training ran out of memory; use a larger device, or a smaller `block_size`") from None
        raise
    finally:
        torch.use_deterministic_algorithms(False)


def _train(
    stage: CausalLM,
    start: Path,
    tokenizer: Tokenizer,
    blocks: Blocks,
    seed: int,
    folder: Path,
    device: torch.device,
    watch: Watch,
) -> Training:
    resume_file = folder / "resume.pt"
    saved = torch.load(resume_file, map_location="cpu", weights_only=True) if resume_file.exists() else None
    log = Training.model_validate_json(saved["log"]) if saved else None
    model = load_weights(
        folder / log.checkpoints[-1].name if log else start, "decoder", "language", "float32", device, training=True
    )
    steps = total_steps(stage, blocks)
    optimizer = torch.optim.AdamW(
        [
            {"params": [p for p in model.parameters() if p.dim() > 1], "weight_decay": stage.weight_decay},
            {"params": [p for p in model.parameters() if p.dim() <= 1], "weight_decay": 0.0},
        ],
        lr=stage.learning_rate,
        fused=True,
    )
    schedule = get_linear_schedule_with_warmup(optimizer, round(stage.warmup * steps), steps)
    if saved:
        optimizer.load_state_dict(saved.pop("optimizer"))
        schedule.load_state_dict(saved.pop("schedule"))
    log = log or Training(
        stage=stage.stage,
        seed=seed,
        documents=blocks.documents,
        corpus_tokens=blocks.corpus_tokens,
        train_tokens=blocks.train_tokens,
        held_out_tokens=sum(map(len, blocks.held_out)),
        initial_held_out_loss=_held_out_loss(model, blocks.held_out),
        checkpoints=[],
    )
    stops = {steps * number // stage.checkpoint_count for number in range(1, stage.checkpoint_count + 1)}
    done, seen = (log.checkpoints[-1].step, log.checkpoints[-1].tokens) if log.checkpoints else (0, 0)
    total_loss, targets, clock = 0.0, 0, time.monotonic()
    with watch(stage.epochs * blocks.train_tokens - seen, "tokens") as advance:
        for step, batch in enumerate(_batches(stage, blocks, seed), 1):
            if step <= done:
                continue
            torch.manual_seed(int(digest(seed, step)[:15], 16))  # dropout depends on the step, not on interruptions
            total_loss += _step(model, optimizer, batch)
            schedule.step()
            targets, seen = targets + _targets(batch), seen + sum(map(len, batch))
            advance(sum(map(len, batch)))
            if step in stops:
                held_out_loss = _held_out_loss(model, blocks.held_out)
                name = f"step-{step}"
                model.save_pretrained(folder / name)
                tokenizer.raw.save_pretrained(folder / name)
                log.checkpoints.append(
                    Checkpoint(
                        name=name,
                        step=step,
                        tokens=seen,
                        train_loss=total_loss / targets,
                        held_out_loss=held_out_loss,
                        weights=folder_hash(folder / name),
                        seconds=round(time.monotonic() - clock, 1),
                    )
                )
                if step < steps:
                    state = {"optimizer": optimizer.state_dict(), "schedule": schedule.state_dict()}
                    with replacing(resume_file) as temporary:
                        torch.save(state | {"log": log.model_dump_json()}, temporary)
                total_loss, targets, clock = 0.0, 0, time.monotonic()
    resume_file.unlink(missing_ok=True)
    return log


def _batches(stage: CausalLM, blocks: Blocks, seed: int) -> Iterator[list[Block]]:
    for epoch in range(stage.epochs):
        order = sorted(range(len(blocks.train)), key=lambda index: digest(seed, epoch, index))
        for first in range(0, len(order), stage.batch_size):
            yield [blocks.train[index] for index in order[first : first + stage.batch_size]]


def _targets(blocks: Sequence[Block]) -> int:
    return sum(len(block) - 1 for block in blocks)


def _losses(model: Any, blocks: Sequence[Block]) -> Iterator[Tensor]:
    """The summed loss of each part of a batch. Only blocks of one length go together, so nothing is padded."""
    for length, alike in groupby(sorted(blocks, key=len), key=len):
        ids = torch.as_tensor(np.stack(list(alike)), device=model.device).long()
        for part in ids.split(max(1, _PASS_TOKENS // length)):
            logits = model(input_ids=part[:, :-1], attention_mask=torch.ones_like(part[:, 1:]), use_cache=False).logits
            yield torch.nn.functional.cross_entropy(logits.flatten(0, 1), part[:, 1:].flatten(), reduction="sum")


def _step(model: Any, optimizer: torch.optim.Optimizer, batch: Sequence[Block]) -> float:
    model.train()
    total = 0.0
    for loss in _losses(model, batch):
        (loss / _targets(batch)).backward()
        total += loss.item()
    torch.nn.utils.clip_grad_norm_(model.parameters(), _MAX_GRADIENT_NORM)
    optimizer.step()
    optimizer.zero_grad()
    return _finite(total)


@torch.no_grad()
def _held_out_loss(model: Any, blocks: Sequence[Block]) -> float:
    model.eval()
    return _finite(sum(loss.item() for loss in _losses(model, blocks)) / _targets(blocks))


def _finite(loss: float) -> float:
    if not math.isfinite(loss):
        raise HarnessError("the training loss is not a number; lower `learning_rate`")
    return loss
