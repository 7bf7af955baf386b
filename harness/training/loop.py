"""The training loop: AdamW and a linear schedule, as transformers' Trainer has by default."""

import math
import shutil
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from transformers import get_linear_schedule_with_warmup

from harness.allocator import keeping_freed_memory
from harness.backends.local.model import LocalModel
from harness.backends.local.source import folder_hash
from harness.backends.local.tokenizer import load_tokenizer
from harness.backends.requests import Watch
from harness.errors import HarnessError
from harness.results.format import Checkpoint, Training
from harness.training.determinism import load_state, repeatable, reseed, save_state
from harness.training.embeddings import UsedRows, can_train_by_rows
from harness.training.passes import Passes
from harness.training.stages.base import Check, Objective, Stage, TrainingData
from harness.training.trainee import Trainee

_MAX_GRADIENT_NORM = 1.0
_DEFAULT_RATES = {"model": 3e-5, "adapter": 5e-4, "head": 1e-3}


def train(
    stage: Stage,
    start: LocalModel,
    data: TrainingData,
    labels: Sequence[str],
    seed: int,
    folder: Path,
    device: torch.device,
    watch: Watch,
) -> Training:
    """Write the checkpoints into `folder`. If that holds an interrupted run, continue from its last checkpoint."""
    objective = stage.objective(data, load_tokenizer(start))
    with repeatable(device):
        reseed(seed, "start")
        trainee = Trainee(stage, start, labels, device)
        with keeping_freed_memory():
            return _Loop(stage, trainee, objective, data, seed, folder).run(watch)


class _Loop:
    def __init__(
        self, stage: Stage, trainee: Trainee, objective: Objective, data: TrainingData, seed: int, folder: Path
    ) -> None:
        self.stage, self.trainee, self.objective, self.data = stage, trainee, objective, data
        self.seed, self.folder, self.model = seed, folder, trainee.model
        self.steps = stage.steps(len(data.lengths))
        weights, rows = list(trainee.weights.values()), self._used_rows()
        if rows:
            weights = [rows.weight if weight is rows.table else weight for weight in weights]
        self.weights, self.used_rows = weights, rows
        self.optimizer = torch.optim.AdamW(
            [
                {"params": [weight for weight in weights if weight.dim() > 1], "weight_decay": stage.weight_decay},
                {"params": [weight for weight in weights if weight.dim() <= 1], "weight_decay": 0.0},
            ],
            lr=stage.learning_rate or _DEFAULT_RATES[trainee.trains],
            fused=True,
        )
        self.schedule = get_linear_schedule_with_warmup(self.optimizer, round(stage.warmup * self.steps), self.steps)
        is_mixed = stage.precision == "bfloat16"
        self.passes = Passes(self.model, trainee.tokenizer.profile, int(max(data.lengths)), is_mixed, seed)

    def _used_rows(self) -> UsedRows | None:
        if (tokens := self.stage.used_tokens(self.data)) is None or not can_train_by_rows(self.model):
            return None
        padding = getattr(self.model.config.get_text_config(), "pad_token_id", None) or 0
        tokens |= {padding, *self.trainee.tokenizer.raw.all_special_ids}
        return UsedRows(self.model.get_input_embeddings(), tokens)

    def run(self, watch: Watch) -> Training:
        stage, lengths = self.stage, self.data.lengths
        log = self._resume() or self._begin()
        stops = {self.steps * number // stage.checkpoint_count for number in range(1, stage.checkpoint_count + 1)}
        done, seen = (log.checkpoints[-1].step, log.checkpoints[-1].tokens) if log.checkpoints else (0, 0)
        epochs = (self.objective.batches(stage.batch_size, self.seed, epoch) for epoch in range(stage.epochs))
        total_loss, targets, clock = 0.0, 0, time.monotonic()
        with watch(stage.epochs * sum(lengths) - seen, "tokens") as advance:
            for step, batch in enumerate((batch for batches in epochs for batch in batches), 1):
                if step <= done:
                    continue
                reseed(self.seed, step)
                loss, count = self._step(step, batch)
                tokens = sum(lengths[index] for index in batch)
                total_loss, targets, seen = total_loss + loss, targets + count, seen + tokens
                advance(tokens)
                if step in stops:
                    self._checkpoint(log, step, seen, total_loss / max(targets, 1), clock)
                    if step == self.steps or self._has_stalled(log):
                        break
                    self._save_state(log)
                    total_loss, targets, clock = 0.0, 0, time.monotonic()
        self._tidy(log)
        return log

    def _begin(self) -> Training:
        return Training(
            stage=self.stage.stage,
            seed=self.seed,
            trained_parameters=sum(weight.numel() for weight in self.trainee.weights.values()),
            train_tokens=sum(self.data.lengths),
            initial_held_out_loss=self._check().loss,
            checkpoints=[],
            keeps_all=self.stage.keep_checkpoints == "all",
            **self.data.sizes,
        )

    def _step(self, step: int, batch: Sequence[int]) -> tuple[float, int]:
        self.model.train()
        losses = self.objective.losses(self.model, batch)
        total = self.passes.backward(losses, step, self.optimizer)
        torch.nn.utils.clip_grad_norm_(self.weights, _MAX_GRADIENT_NORM)
        if self.used_rows:
            self.used_rows.decay(self.optimizer.param_groups[0]["lr"] * self.stage.weight_decay)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.schedule.step()
        return _finite(total.item()), losses.targets

    def _check(self) -> Check:
        self.model.eval()
        with torch.no_grad(), self.passes.autocast():
            check = self.passes.fitted(partial(self.objective.check, self.model))
        _finite(check.loss)
        return check

    def _checkpoint(self, log: Training, step: int, tokens: int, train_loss: float, since: float) -> None:
        if self.used_rows:
            self.used_rows.write()
        check = self._check()
        checkpoint = Checkpoint(
            name=f"step-{step}",
            step=step,
            tokens=tokens,
            train_loss=train_loss,
            held_out_loss=check.loss,
            held_out_f1=check.f1,
            weights=None,
            seconds=0,
        )
        log.checkpoints.append(checkpoint)
        if not self.stage.KEEPS_EVERY_CHECKPOINT:
            log.best = max(log.checkpoints, key=lambda each: (each.held_out_f1 or 0, -each.held_out_loss)).name
        if checkpoint in log.kept:
            shutil.rmtree(self.folder / checkpoint.name, ignore_errors=True)  # A killed run may have left part of it.
            self.trainee.save(self.folder / checkpoint.name)
            checkpoint.weights = folder_hash(self.folder / checkpoint.name)
        checkpoint.seconds = round(time.monotonic() - since, 1)

    def _has_stalled(self, log: Training) -> bool:
        patience = self.stage.patience
        return patience is not None and log.best not in [each.name for each in log.checkpoints[-patience:]]

    def _save_state(self, log: Training) -> None:
        state = {"optimizer": self.optimizer.state_dict(), "schedule": self.schedule.state_dict()}
        state["passes"] = self.passes.state_dict()
        save_state(self.folder, state | {"weights": self.trainee.weights, "log": log.model_dump_json()})
        self._tidy(log)

    def _resume(self) -> Training | None:
        if not (state := load_state(self.folder)):
            return None
        for name, weight in self.trainee.weights.items():
            weight.data.copy_(state["weights"][name])
        if self.used_rows:
            self.used_rows.read()
        self.optimizer.load_state_dict(state["optimizer"])
        self.schedule.load_state_dict(state["schedule"])
        self.passes.load_state_dict(state["passes"])
        return Training.model_validate_json(state["log"])

    def _tidy(self, log: Training) -> None:
        """A checkpoint that was bettered goes only once no saved state needs it."""
        for checkpoint in log.checkpoints:
            if checkpoint not in log.kept:
                shutil.rmtree(self.folder / checkpoint.name, ignore_errors=True)


def _finite(loss: float) -> float:
    if not math.isfinite(loss):
        raise HarnessError("the training loss is not a number; lower `learning_rate`")
    return loss
