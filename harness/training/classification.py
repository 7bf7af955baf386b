"""Classification: predict each training item's label."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import torch
from sklearn.metrics import f1_score
from torch import Tensor
from torch.nn.functional import cross_entropy

from harness.models.calls import classifier_inputs
from harness.models.requests import Head
from harness.models.shape import Shape
from harness.models.tokenizer import Encoding
from harness.training.lessons import Lessons
from harness.training.objective import Check, Losses, length_grouped, passes


class Labels:
    HEAD: ClassVar[Head] = "classify"

    def __init__(self, lessons: Lessons, shape: Shape) -> None:
        self.lessons, self.shape = lessons, shape

    def batches(self, size: int, seed: int, epoch: int) -> list[list[int]]:
        return length_grouped(self.lessons.lengths, size, seed, epoch)

    def losses(self, model: Any, batch: Sequence[int]) -> Losses:
        targets = torch.tensor([self.lessons.train_targets[index] for index in batch], device=model.device)
        parts = self._logits(model, [self.lessons.train[index] for index in batch])
        return Losses(len(batch), (cross_entropy(logits, targets[part], reduction="sum") for part, logits in parts))

    def check(self, model: Any) -> Check:
        parts = list(self._logits(model, self.lessons.dev))
        targets = torch.tensor([self.lessons.dev_targets[index] for part, _ in parts for index in part])
        logits = torch.cat([logits for _, logits in parts]).cpu()
        f1 = f1_score(targets.numpy(), logits.argmax(1).numpy(), average="weighted", zero_division=0)
        return Check(cross_entropy(logits, targets).item(), float(f1))

    def _logits(self, model: Any, encodings: Sequence[Encoding]) -> Iterator[tuple[list[int], Tensor]]:
        pad = model.config.get_text_config().pad_token_id
        for part in passes([len(encoding["input_ids"]) for encoding in encodings]):
            yield part, model(**classifier_inputs(model, self.shape, [encodings[i] for i in part], pad)).logits.float()
