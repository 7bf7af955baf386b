"""The model in a stage: which of its weights are trained, and what a checkpoint of it holds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from harness.errors import InputError
from harness.models import adapting
from harness.models.linear import speed_up
from harness.models.loading import load_base, loader_for, loading_errors, refuse_missing
from harness.models.requests import Head
from harness.models.source import LocalModel, fetch_weights
from harness.models.tokenizer import load_tokenizer
from harness.specs.training import BaseStage

_HEAD_SPREAD = 0.02


class Trainee:
    def __init__(
        self, stage: BaseStage, source: LocalModel, head: Head, labels: Sequence[str], device: torch.device
    ) -> None:
        self.source, self.head, self.labels = source, head, dict(enumerate(labels))
        self.tokenizer, self.folder = load_tokenizer(source), fetch_weights(source)
        self.has_adapter = bool(stage.adapter or source.adapter)
        self.trains = stage.trains or ("adapter" if self.has_adapter else "model")
        with loading_errors(self.folder):
            self.model = self._adapted(stage.adapter) if self.has_adapter else self._whole()
            self.model.to(device)
        self.weights = {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}
        if not self.weights:
            raise InputError(f"the head of {source.base.name} is its embeddings, so it can't be trained alone")
        config = self.model.config.get_text_config()
        if head == "classify" and config.pad_token_id is None:
            config.pad_token_id = self.tokenizer.raw.pad_token_id or self.tokenizer.raw.eos_token_id or 0
        if stage.precision == "float32":
            speed_up(self.model, training=True)
        elif self.has_adapter:  # or else autocast would convert the frozen layers again in every pass
            for name, layer in self.model.named_modules():
                if isinstance(layer, torch.nn.Linear) and _is_frozen_body(self.model, name, layer):
                    layer.weight.data = layer.weight.data.bfloat16()

    def save(self, folder: Path) -> None:
        if self.has_adapter:
            self.model.config.name_or_path = "" if self.source.folder else self.source.name  # it is saved as the base
            name = self.model.active_adapters.first()
            with self.model.register_state_dict_post_hook(lambda _, state, *__: _unshare(name, state)):
                self.model.save_adapter(str(folder), name, with_head=self.head == "classify", use_safetensors=True)
        else:
            self.model.save_pretrained(folder)
            self.tokenizer.raw.save_pretrained(folder)

    def _load(self) -> tuple[Any, set[str]]:
        """The model under transformers' own head, and the weights that its folder lacks."""
        named = {"id2label": self.labels, "label2id": {name: number for number, name in self.labels.items()}}
        config = named | {"problem_type": "single_label_classification"} if self.labels else {}
        model, missing = load_base(self.source, loader_for(self.tokenizer.shape.family, self.head), "float32", **config)
        if self.labels:  # a head that the model brought along is for other labels
            body = set(model.base_model.modules())
            output = [layer for layer in model.modules() if isinstance(layer, torch.nn.Linear) and layer not in body][
                -1
            ]
            output.weight.data.normal_(std=_HEAD_SPREAD)
            if output.bias is not None:
                output.bias.data.zero_()
        return model, missing

    def _whole(self) -> Any:
        model, missing = self._load()
        head = _head_weights(model) | {name for name in missing if "pooler." in name}
        refuse_missing(self.folder, missing - (set() if self.head == "language" else head))
        for name, weight in model.named_parameters():
            weight.requires_grad_(self.trains == "model" or name in head)
        return model

    def _adapted(self, kind: str | None) -> Any:
        """A language model's head stays as it is, since only the adapter is saved."""
        is_flexible = bool(self.labels) and adapting.has_flexible_heads(self.folder)
        model, missing = load_base(self.source, None, "float32") if is_flexible else self._load()
        head = _head_weights(model) if self.labels else set()
        refuse_missing(self.folder, (name for name in missing - head if not (is_flexible and "pooler." in name)))
        if self.source.adapter:
            adapting.attach(model, self.source.adapter, self.head, with_head=False)
        else:
            adapting.add_adapter(model, kind, self.head)
        adapter = model.active_adapters.first()
        model.train_adapter(adapter)
        body = set(model.base_model.parameters())
        for name, weight in model.named_parameters():
            weight.requires_grad_(
                name in head or (weight.requires_grad and weight in body and self.trains == "adapter")
            )
        if is_flexible:
            for other in list(model.heads):
                model.delete_head(other)
            model.add_classification_head(adapter, num_labels=len(self.labels), id2label=self.labels)
        return model


def _head_weights(model: Any) -> set[str]:
    body = set(model.base_model.parameters())
    return {name for name, weight in model.named_parameters(remove_duplicate=False) if weight not in body}


def _unshare(name: str, state: dict[str, torch.Tensor]) -> None:
    """Some kinds of adapter have one weight under several names, which safetensors refuses."""
    state.update({key: weight.clone() for key, weight in state.items() if name in key})


def _is_frozen_body(model: Any, name: str, layer: Any) -> bool:
    """Not a part of the adapter, which is saved, nor tied to the embeddings."""
    is_own = model.active_adapters.first() not in name.split(".") and not getattr(layer, "loras", None)
    return is_own and not layer.weight.requires_grad and layer.weight is not model.get_input_embeddings().weight
