"""The probe: two linear maps turn states into an LSTM's first hidden and cell state."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from harness.backends.local.engine.batching import padded
from harness.probe.settings import ProbeSettings
from harness.probe.vocabulary import END
from harness.training.kernels import cross_entropy
from harness.types import Tokens

Memory = tuple[Tensor, Tensor]


class Network(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self, settings: ProbeSettings, layers: int, width: int, vocabulary: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(layers, width))
        self.register_buffer("spread", torch.ones(layers, width))
        self.mix = nn.Conv1d(layers, 1, kernel_size=3, padding=1) if settings.convolution else nn.Identity()
        given, first = width * (1 if settings.convolution else layers), settings.hidden_size * settings.lstm_layers
        self.to_hidden, self.to_cell = nn.Linear(given, first), nn.Linear(given, first)
        self.embedding = nn.Embedding(vocabulary, settings.embedding_size)
        self.dropout = nn.Dropout(settings.dropout)
        self.lstm = nn.LSTM(settings.embedding_size, settings.hidden_size, settings.lstm_layers, batch_first=True)
        for name, bias in self.lstm.named_parameters():
            if name.startswith("bias_hh"):  # The forget gates start open, or the states would fade within a few tokens.
                bias.data.chunk(4)[1].fill_(1)
        self.output = nn.Linear(settings.hidden_size, vocabulary)

    def start(self, states: Tensor) -> Memory:
        given = self.dropout(self.mix((states - self.mean) / self.spread).flatten(1))
        hidden, cell = (
            linear(given).view(len(given), self.lstm.num_layers, -1).transpose(0, 1).contiguous()
            for linear in (self.to_hidden, self.to_cell)
        )
        return hidden, cell

    def step(self, tokens: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        states, memory = self.lstm(self.embedding(tokens[:, None]), memory)
        return self.output(states[:, 0]), memory

    def bits(self, states: Tensor, explanations: Sequence[Tokens]) -> Tensor:
        """The bits that each explanation takes."""
        logits, targets, real = self._teacher_forced(states, explanations)
        losses = nn.functional.cross_entropy(logits, targets, reduction="none")
        return losses.new_zeros(real.shape).masked_scatter(real, losses).sum(1) / math.log(2)

    def total_bits(self, states: Tensor, explanations: Sequence[Tokens]) -> Tensor:
        """The sum of `bits`, with a quicker backward pass."""
        logits, targets, _ = self._teacher_forced(states, explanations)
        return cross_entropy(logits, targets) / math.log(2)

    def _teacher_forced(self, states: Tensor, explanations: Sequence[Tokens]) -> tuple[Tensor, Tensor, Tensor]:
        """The logits and the target of each real token, and where in the padded batch those tokens stand."""
        batch = padded(explanations, END, states.device)
        targets, real = batch["input_ids"], batch["attention_mask"].bool()
        before = nn.functional.pad(targets[:, :-1], (1, 0), value=END)
        read, _ = self.lstm(self.dropout(self.embedding(before)), self.start(states))
        return self.output(self.dropout(read[real])), targets[real], real
