"""The one rule for what of a YAML block goes into a hash: a key counts unless it has its default.

So a new key changes no hash until someone sets it. The keys that results of format 1 and their cached training were
hashed with count always. That list is closed: no key is ever added to it.
"""

from collections.abc import Collection
from typing import Any

from pydantic import BaseModel

_ALWAYS = {
    "Stage": "stage batch_size epochs checkpoints learning_rate weight_decay warmup",
    "TextStage": "max_documents document_tokens max_tokens held_out block_size",
    "MaskedLM": "masking",
    "ClassificationStage": "max_length",
    "Method": "name imagination",
    "Imagination": "sentences top_p max_new_tokens",
    "Similarity": "descriptions",
    "Prompted": "template shots",
    "Likelihood": "answers",
    "Ask": "max_new_tokens",
    "Classifier": "labels",
    "Probe": "layers settings",
    "ProbeSettings": "tokenizer lowercase min_count max_tokens embedding_size hidden_size lstm_layers dropout "
    "normalise convolution learning_rate batch_size epochs check_every patience sampling top_k",
    "Judge": "model training",
    "Repository": "name revision",
}


def hashed_settings(spec: BaseModel, excluded: Collection[str], dump: dict[str, Any] | None = None) -> dict[str, Any]:
    """`excluded` are left out at every depth."""
    always = {key for base in type(spec).__mro__ for key in _ALWAYS.get(base.__name__, "").split()}
    found = {}
    for key, written in (spec.model_dump(mode="json") if dump is None else dump).items():
        value = getattr(spec, key)
        default = type(spec).model_fields[key].get_default(call_default_factory=True)
        if key not in excluded and (key in always or value != default):
            found[key] = hashed_settings(value, excluded, written) if isinstance(value, BaseModel) else written
    return found
