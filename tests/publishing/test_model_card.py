"""The code in a model card loads the checkpoint beside it."""

import re
import textwrap
from pathlib import Path

import peft
import pytest
import torch
import transformers

from harness.publishing.model_card import model_card
from harness.results.store import read_result
from tests.conftest import ROOT


@pytest.mark.parametrize(
    ("stage", "loader", "task_type", "options"),
    [
        ("masked-lm", "AutoModelForMaskedLM", None, {}),
        ("classification", "AutoModelForSequenceClassification", "SEQ_CLS", {"num_labels": 3}),
    ],
)
def test_a_peft_folder_loads_as_its_card_says(bert, stage, loader, task_type, options):
    Path("m").symlink_to(bert)
    base = getattr(transformers, loader).from_pretrained("m", **options)
    trained = peft.get_peft_model(base, peft.LoraConfig(task_type=task_type, init_lora_weights=False)).eval()
    trained.save_pretrained("lora")
    result = read_result(ROOT / "tests/fixtures/results/format-1/trained/claims")
    result.model.name, result.training[-1].stage = "./m", stage
    card, names = model_card(result, 0, Path("lora"), has_own_base=False), {}
    code = textwrap.dedent(re.search(r"## Use\n\n(.*?)\n\n\S", card, re.DOTALL)[1])
    exec(code.replace('folder = "."', 'folder = "lora"'), names)
    batch = names["tokenizer"]("the cat is good", return_tensors="pt")
    assert "library_name: peft" in card and torch.allclose(names["model"](**batch).logits, trained(**batch).logits)
