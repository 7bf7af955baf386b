"""The engine as an lm-eval model."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast, get_args

import torch
from lm_eval.api.instance import Instance
from lm_eval.api.model import LM

from harness.backends.local.backend import LocalBackend
from harness.backends.local.source import resolve, resolve_adapter
from harness.backends.local.spec import Dtype
from harness.backends.local.tokenizer import load_config, load_tokenizer
from harness.backends.requests import Queries, unwatched
from harness.errors import InputError
from harness.specs.repository import Repository
from harness.terminal import progress


class HarnessLM(LM):  # type: ignore[misc]
    """`pretrained`, and `peft` for an adapter, are hub ids or folders. The engine chooses its own batches."""

    def __init__(
        self,
        pretrained: str | Path,
        device: str = "auto",
        dtype: str | torch.dtype = "float32",
        revision: str | None = None,
        peft: str | Path | None = None,
        max_length: int | None = None,
        trust_remote_code: bool = False,
        batch_size: object = None,
        max_batch_size: object = None,
        **others: object,
    ) -> None:
        super().__init__()
        for name in others:
            raise InputError(f"HarnessLM has no argument {name}; leave it out, or use lm-eval's model hf")
        model = resolve(Repository.from_argument(pretrained, revision), trusted=trust_remote_code)
        if dtype == "auto":
            dtype = load_config(model).dtype or "float32"
        if (name := str(dtype).removeprefix("torch.")) not in get_args(Dtype):
            raise InputError(f"dtype is one of: auto, {', '.join(get_args(Dtype))}")
        model = replace(model, dtype=cast(Dtype, name))
        self._model = model.adapted(resolve_adapter(Repository.from_argument(peft), model)) if peft else model
        self._model = replace(self._model, max_length=max_length)
        if load_tokenizer(self._model).profile.family == "encoder":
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
        queries = Queries([(kind, *request.args) for request in requests], seed=int(torch.randint(2**31, ())))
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
