"""Loading weights. At scoring time, a weight that is missing is an error, never a random one."""

import contextlib
import pickle
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
import transformers

from harness.errors import HarnessError, InputError, causes, first_line
from harness.models import adapting
from harness.models.adapter_files import is_adapter
from harness.models.devices import is_out_of_memory
from harness.models.linear import speed_up
from harness.models.requests import Head
from harness.models.shape import Family
from harness.models.source import LocalModel, fetch_weights


def load_for_scoring(source: LocalModel, family: Family, head: Head, device: torch.device) -> Any:
    adapter, folder = source.adapter, fetch_weights(source)
    brings_head = bool(adapter and adapter.labels and head == "classify")
    with loading_errors(folder):
        flexible = bool(
            brings_head and adapter and adapter.library == "adapters" and adapting.has_flexible_heads(folder)
        )
    sized = {"num_labels": len(adapter.labels)} if adapter and brings_head and not flexible else {}
    model, missing = load_base(source, None if flexible else loader_for(family, head), source.dtype, **sized)
    if adapter:
        with loading_errors(adapter.folder):
            with_head = brings_head or (head == "language" and bool(adapter.head_class) and not adapter.labels)
            missing -= adapting.attach(model, adapter, head, with_head)
    reads_pooler = head == "classify" and (not flexible or model.heads[model.active_head].config["use_pooler"])
    unread = ("decoder.",) * (head == "embed") + ("heads.",) * flexible
    refuse_missing(folder, (n for n in missing if not n.startswith(unread) and (reads_pooler or "pooler." not in n)))
    with loading_errors(folder):
        model.to(device, getattr(torch, source.dtype) if adapter else None).eval()
    speed_up(model, training=False)
    return model


def loader_for(family: Family, head: Head) -> Any:
    return {
        "embed": transformers.AutoModel,
        "classify": transformers.AutoModelForSequenceClassification,
        "fill": transformers.AutoModelForMaskedLM,
        "language": transformers.AutoModelForCausalLM if family == "decoder" else transformers.AutoModelForSeq2SeqLM,
    }[head]


def load_base(source: LocalModel, loader: Any, dtype: str, **config: Any) -> tuple[Any, set[str]]:
    """The model, and the names of the weights that the folder did not give it.

    Without a `loader`, the model is the adapters library's own, which takes named heads. That one is only for
    classification, since it changes the pretrained masked-LM head.
    """
    folder = fetch_weights(source)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if is_adapter(folder):
        raise InputError(f"{folder} holds an adapter; give it as `adapter`, and its model as `name`")
    with loading_errors(folder):
        model, report = (loader or adapting.library().AutoAdapterModel).from_pretrained(
            folder,
            dtype=getattr(torch, dtype),
            trust_remote_code=source.trusted,
            weights_only=not source.trusted,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            **config,
        )
    return model, {*report["missing_keys"], *report["mismatched_keys"]}


def refuse_missing(folder: Path, names: Iterable[str]) -> None:
    if missing := sorted(names):
        raise InputError(
            f"{folder} lacks {len(missing)} weights that this method needs, such as {missing[0]}; they would be "
            "random, so use a model that has them"
        )


@contextlib.contextmanager
def loading_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except HarnessError:
        raise
    except Exception as error:  # a stranger's files fail in many ways, and each is bad input
        if is_out_of_memory(error):
            raise HarnessError("the model does not fit in memory; use a larger device, or `dtype: bfloat16`") from None
        if any(isinstance(cause, pickle.UnpicklingError) and "weights_only" in str(cause) for cause in causes(error)):
            raise InputError(
                f"{folder} holds pickled objects, which can run code; if you trust them, use --allow-code"
            ) from None
        raise InputError(f"the weights in {folder} can't be loaded: {first_line(error)}") from None
