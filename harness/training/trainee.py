"""The model in a stage: which of its weights are trained, and what a checkpoint of it holds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from harness.errors import InputError, first_line, suggest
from harness.models import adapting
from harness.models.linear import speed_up
from harness.models.loading import load_base, loader_for, loading_errors, refuse_missing
from harness.models.requests import Head
from harness.models.source import LocalModel, fetch_tokenizer, fetch_weights
from harness.models.tokenizer import load_tokenizer
from harness.specs.training import BaseStage

_ADAPTER_NAME = "harness"
"""adapters finds an adapter's weights by this in their names, so it is no word that a model's own weights have."""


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

    def _whole(self) -> Any:
        named = {"id2label": self.labels, "label2id": {name: number for number, name in self.labels.items()}}
        config = named | {"problem_type": "single_label_classification"} if self.labels else {}
        model, missing = load_base(self.folder, loader_for(self.tokenizer.shape.family, self.head), "float32", **config)
        body = set(model.base_model.parameters())
        head = {name for name, weight in model.named_parameters(remove_duplicate=False) if weight not in body}
        head |= {name for name in missing if "pooler." in name}
        refuse_missing(self.folder, missing - (set() if self.head == "language" else head))
        for name, part in model.named_children() if self.labels else ():
            if part is not model.base_model and any(key.startswith(f"{name}.") for key in head):
                part.apply(model._init_weights)  # a head that the model brought along is for other labels
        for name, weight in model.named_parameters():
            weight.requires_grad_(self.trains == "model" or name in head)
        return model

    def _adapted(self, kind: str | None) -> Any:
        """A language model's head stays as it is, since only the adapter is saved."""
        loader = None if self.labels else loader_for(self.tokenizer.shape.family, self.head)
        model, missing = load_base(self.folder, loader, "float32")
        refuse_missing(self.folder, (n for n in missing if not n.startswith("heads.") and "pooler." not in n))
        if self.source.adapter:
            adapting.attach(model, self.source.adapter, self.head, with_head=False)
        else:
            _add_adapter(model, kind, self.head)
        name = model.active_adapters.first()
        model.train_adapter(name)
        body = set(model.base_model.parameters())
        for weight in model.parameters():
            weight.requires_grad_(weight.requires_grad and weight in body and self.trains == "adapter")
        if self.labels:
            for other in list(model.heads):
                model.delete_head(other)
            model.add_classification_head(name, num_labels=len(self.labels), id2label=self.labels)
        return model


def _unshare(name: str, state: dict[str, torch.Tensor]) -> None:
    """Some kinds of adapter have one weight under several names, which safetensors refuses."""
    state.update({key: weight.clone() for key, weight in state.items() if name in key})


def _is_frozen_body(model: Any, name: str, layer: Any) -> bool:
    """Not a part of the adapter, which is saved, nor tied to the embeddings."""
    is_own = model.active_adapters.first() not in name.split(".") and not getattr(layer, "loras", None)
    return is_own and not layer.weight.requires_grad and layer.weight is not model.get_input_embeddings().weight


def _add_adapter(model: Any, kind: str | None, head: Head) -> None:
    adapting.prepare_for_adapters(model)
    model.add_adapter(_ADAPTER_NAME, kind, set_active=True)
    adapting.check_keeps_positions(model, _ADAPTER_NAME, head)


def check_adapter(kind: str, source: LocalModel, head: Head) -> None:
    """Try the adapter on a model without weights, so that a wrong one is refused before any are downloaded."""
    known = adapting.library().ADAPTER_CONFIG_MAP
    for name in (part.partition("[")[0].strip() for part in kind.split("|")):
        if name not in known:
            raise InputError(f'adapters has no kind "{name}"; {suggest(name, known)}')
    config = transformers.AutoConfig.from_pretrained(fetch_tokenizer(source.base), trust_remote_code=False)
    try:
        with torch.device("meta"):
            model = transformers.AutoModel.from_config(config)
            size = model.num_parameters()
            _add_adapter(model, kind, head)
    except (ValueError, TypeError, LookupError, ArithmeticError, AssertionError, AttributeError, RuntimeError) as error:
        raise InputError(f"adapters can't add {kind} to {source.base.name}: {first_line(error)}") from None
    if model.num_parameters() > 2 * size + 10**8:
        raise InputError(f"{kind} would be larger than the model; choose a smaller one")
