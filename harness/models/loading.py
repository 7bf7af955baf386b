"""Loading weights. A weight that is missing is an error, never a random one."""

from pathlib import Path
from typing import Any

import torch
import transformers

from harness.errors import HarnessError, InputError, first_line
from harness.models.devices import is_out_of_memory
from harness.models.linear import speed_up
from harness.models.requests import Head
from harness.models.shape import Family


def load_weights(
    folder: Path, family: Family, head: Head, dtype: str, device: torch.device, training: bool = False
) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if (folder / "adapter_config.json").exists():
        raise InputError(f"{folder} holds an adapter; merge it into its model and save that")
    loader = {
        "embed": transformers.AutoModel,
        "classify": transformers.AutoModelForSequenceClassification,
        "language": transformers.AutoModelForCausalLM if family == "decoder" else transformers.AutoModelForSeq2SeqLM,
    }[head]
    try:
        model, report = loader.from_pretrained(
            folder, dtype=getattr(torch, dtype), trust_remote_code=False, weights_only=True, output_loading_info=True
        )
        model.to(device).eval()
    except Exception as error:  # a stranger's files fail in many ways, and each is bad input
        if is_out_of_memory(error):
            raise HarnessError(f"the model does not fit on {device}; use a larger one, or `dtype: bfloat16`") from None
        raise InputError(f"transformers can't load the weights in {folder}: {first_line(error)}") from None
    unread = ("pooler.", "decoder.") if head == "embed" else ()
    if missing := sorted(name for name in report["missing_keys"] if not name.startswith(unread)):
        raise InputError(
            f"{folder} lacks {len(missing)} weights that this method needs, such as {missing[0]}; they would be "
            "random, so use a model that has them"
        )
    speed_up(model, training)
    return model
