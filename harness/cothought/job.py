"""The job that writes the replies to some prompts."""

from dataclasses import dataclass, replace
from functools import cached_property

from harness.backends.local.model import LocalModel
from harness.backends.requests import CutOff, Generate, Workload
from harness.hashing import digest
from harness.jobs.base import Evidence, ModelJob, Output, Workspace
from harness.jobs.reuse import model_sample, quietly, reuse, was_read_well

_VERSION = 3
"""Raise it when a change can alter a local model's replies after their first tokens."""
_OPENING_TOKENS = 8
_HALF_PRECISION_TOLERANCE = 0.03


@dataclass(frozen=True)
class Write(ModelJob):
    ask: Generate

    @cached_property
    def key(self) -> str:
        ask = self.ask
        return "write-" + digest(
            _VERSION, self.model.key, ask.prompts, (ask.max_new_tokens, ask.chat, ask.top_p, ask.seed)
        )

    @property
    def outlasts_upgrades(self) -> bool:
        """An API's replies are cached one by one, so only a local model's writing is costly to redo."""
        return isinstance(self.model, LocalModel)

    def estimate(self) -> Workload:
        return self.model.counter().estimate(self.ask)

    def run(self, work: Workspace) -> Output:
        evidence = None
        if isinstance(model := self.model, LocalModel):
            evidence = self._evidence(model, work)
            if output := reuse(work, evidence, lambda output, folder: was_read_well(model)):
                return output
        texts = model.answer(self.ask, work)
        return Output(texts=texts, cut_off=sum(isinstance(text, CutOff) for text in texts), evidence=evidence)

    def _evidence(self, model: LocalModel, work: Workspace) -> Evidence:
        """The opening of one reply shows whether text is still drawn in the same way."""
        ask = self.ask
        opening = replace(ask, prompts=ask.prompts[:1], max_new_tokens=min(ask.max_new_tokens, _OPENING_TOKENS))
        tokens = digest(model.counter().prompts(ask), model.answer(opening, quietly(work)))
        evidence = Evidence(tokens=tokens, numbers=model_sample(model, True, work))
        if model.dtype != "float32":
            evidence.tolerance = _HALF_PRECISION_TOLERANCE
        return evidence

    def stand_in(self) -> Output:
        """Each reply is as long as it may be, and good enough to keep."""
        if self.title == "score":
            return Output(texts=["10"] * len(self.ask.prompts))
        workload = self.model.counter().estimate(replace(self.ask, prompts=[""]))
        lengths = (len(prompt) // 3 if self.title == "translate" else workload.tokens for prompt in self.ask.prompts)
        return Output(texts=[f"{number} {self.key[-8:]}" + " en" * length for number, length in enumerate(lengths)])
