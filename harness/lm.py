"""The engine as an lm-eval model."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.api.model import LM

from harness.cli.output import progress
from harness.errors import InputError
from harness.models.engine import unwatched
from harness.models.local import LocalBackend
from harness.models.requests import Queries
from harness.models.source import resolve, resolve_adapter
from harness.models.tokenizer import load_tokenizer
from harness.specs.models import Repository

_DTYPES: Any = ("float32", "bfloat16", "float16")


class HarnessLM(LM):  # type: ignore[misc]
    """`pretrained`, and `peft` for an adapter, are hub ids or folders. The engine chooses its own batches."""

    def __init__(
        self,
        pretrained: str | Path,
        device: str = "auto",
        dtype: str = "float32",
        revision: str | None = None,
        peft: str | Path | None = None,
        max_length: int | None = None,
        trust_remote_code: bool = False,
        batch_size: object = None,
        max_batch_size: object = None,
    ) -> None:
        super().__init__()
        if dtype not in _DTYPES:
            raise InputError(f"dtype is one of: {', '.join(_DTYPES)}")
        model = resolve(_repository(pretrained, revision), _DTYPES[_DTYPES.index(dtype)], trust_remote_code)
        self._model = model.adapted(resolve_adapter(_repository(peft), model)) if peft else model
        self._model = replace(self._model, max_length=max_length)
        if load_tokenizer(self._model).shape.family == "encoder":
            raise InputError(f"{pretrained} is an encoder, which can't score or write text")
        self.tokenizer = load_tokenizer(self._model).raw
        self._backend = LocalBackend(str(device))
        self._device = self._backend.device
        self._backend.engine(self._model, "language")

    def loglikelihood(self, requests: list[Instance], disable_tqdm: bool = False) -> list[tuple[float, bool]]:
        return self._answer("loglikelihood", requests, disable_tqdm)

    def loglikelihood_rolling(self, requests: list[Instance], disable_tqdm: bool = False) -> list[float]:
        return self._answer("loglikelihood_rolling", requests, disable_tqdm)

    def generate_until(self, requests: list[Instance], disable_tqdm: bool = False) -> list[str]:
        return self._answer("generate_until", requests, disable_tqdm)

    def _answer(self, kind: str, requests: list[Instance], quietly: bool) -> list[Any]:
        import torch

        queries = Queries([(kind, *request.args) for request in requests], seed=torch.initial_seed() % 2**32)
        replies = self._backend.answer(self._model, queries, unwatched if quietly else partial(progress, kind))
        return [reply for reply, _ in replies]

    @property
    def tokenizer_name(self) -> str:
        return self._model.name.replace("/", "__")

    def chat_template(self, chat_template: bool | str = False) -> str | None:
        name = chat_template if isinstance(chat_template, str) else None
        return str(self.tokenizer.get_chat_template(name)) if chat_template and self.tokenizer.chat_template else None

    def apply_chat_template(self, chat_history: list[dict[str, str]], add_generation_prompt: bool = True) -> str:
        if not self.tokenizer.chat_template:
            raise InputError(f"{self._model.name} has no chat template; run without one")
        ending = {"add_generation_prompt": add_generation_prompt, "continue_final_message": not add_generation_prompt}
        return str(self.tokenizer.apply_chat_template(chat_history, tokenize=False, **ending))

    def get_model_info(self) -> dict[str, object]:
        model = self._model
        return {
            "model_num_parameters": self._backend.parameters,
            "model_dtype": model.dtype,
            "model_sha": model.identity,
        }


def _repository(name: str | Path, revision: str | None = None) -> Repository:
    folder = Path(name).expanduser()
    return Repository.model_construct(name=str(folder.absolute() if folder.is_dir() else name), revision=revision)
