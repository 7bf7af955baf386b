"""Ready adapters of the adapters library, against that library."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from harness.backends.local.backend import LocalBackend
from harness.backends.local.model import LocalModel
from harness.backends.local.source import resolve_adapter
from harness.backends.requests import Classify, Embed, Score, unwatched
from harness.errors import InputError
from harness.specs.repository import Repository
from tests.toys import harness, local_model, predictions, save_bert, submission

adapters = pytest.importorskip("adapters")
pytestmark = pytest.mark.adapters

TEXTS = ["the cat is good .", "the owl is so so so bad , see the owl run ."]


def shake(model):
    """New adapters change little or nothing."""
    torch.manual_seed(1)
    for weight in model.parameters():
        if weight.requires_grad:
            torch.nn.init.normal_(weight, std=0.2)
    return model.eval()


def save_flexible(bert, folder="adapter", labels=("bad", "good"), **options):
    model = adapters.AutoAdapterModel.from_pretrained(bert)
    model.delete_head("default")
    model.add_adapter("ready", "seq_bn")
    model.add_classification_head("ready", id2label=dict(enumerate(labels)))
    model.train_adapter("ready")
    shake(model).save_adapter(folder, "ready", **{"use_safetensors": True} | options)
    return model


def save_static(base, loader, kind="lora", **options):
    model = loader.from_pretrained(base)
    adapters.init(model)
    model.add_adapter("ready", kind)
    model.train_adapter("ready")
    shake(model).save_adapter("adapter", "ready", **options)
    return model


def ask(base, request):
    model = local_model(base)
    adapted = model.adapted(resolve_adapter(Repository(name="adapter"), model))
    return LocalBackend("cpu").answer(adapted, request, unwatched)


def plain(model, base):
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    with torch.no_grad():
        return [model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True) for text in TEXTS]


CLASSIFIER, CAUSAL = transformers.AutoModelForSequenceClassification, transformers.AutoModelForCausalLM
CLASSIFIERS = {
    "flexible": save_flexible,
    "pickled": lambda bert: save_flexible(bert, use_safetensors=False),
    "static": lambda bert: save_static(bert, CLASSIFIER, use_safetensors=True),
}


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_classifier_gives_its_librarys_logits(bert, kind):
    expected = torch.cat([output.logits for output in plain(CLASSIFIERS[kind](bert), bert)])
    np.testing.assert_allclose(ask(bert, Classify([(text, None) for text in TEXTS])), expected, atol=1e-4)


@pytest.mark.parametrize("kind", ["lora", "seq_bn", "prefix_tuning_flat"])
def test_a_decoder_gives_its_librarys_log_probabilities_and_states(tiny, kind):
    model = save_static(tiny, CAUSAL, kind, with_head=kind == "lora")
    outputs, tokenizer = plain(model, tiny), transformers.AutoTokenizer.from_pretrained(tiny)
    expected = [
        output.logits[0, :-1].log_softmax(-1).gather(1, torch.tensor(tokenizer(text).input_ids[1:])[:, None]).sum()
        for text, output in zip(TEXTS, outputs, strict=True)
    ]
    np.testing.assert_allclose(ask(tiny, Score([("the", [text[3:] for text in TEXTS])]))[0], expected, atol=1e-3)
    np.testing.assert_allclose(ask(tiny, Embed(TEXTS)), [o.hidden_states[-1][0, -1] for o in outputs], atol=1e-4)


@pytest.mark.parametrize("kind", ["flexible", "static"])
def test_any_missing_weight_is_an_error(bert, kind):
    CLASSIFIERS[kind](bert)
    for file in list(Path("adapter").glob("*.safetensors")):
        weights = {name: weight.clone() for name, weight in load_file(file).items()}
        for lost in (min(weights), max(weights)):
            save_file({name: weight for name, weight in weights.items() if name != lost}, file)
            with pytest.raises(InputError, match="lacks"):
                ask(bert, Classify([("good", None)]))
        save_file(weights, file)


def test_a_head_that_reads_a_pooler_which_was_never_saved_is_an_error(tmp_path):
    base = save_bert(tmp_path / "base", head="BertForMaskedLM")
    CLASSIFIERS["static"](base)
    with pytest.raises(InputError, match="pooler"):
        ask(base, Classify([("good", None)]))


@pytest.mark.parametrize("shape", [{"num_hidden_layers": 1}, {"num_hidden_layers": 3}, {"hidden_size": 16}], ids=str)
def test_an_adapter_for_a_model_of_another_shape_is_an_error(bert, tmp_path, shape):
    save_flexible(bert)
    with pytest.raises(InputError):
        ask(save_bert(tmp_path / "other", **shape), Classify([("good", None)]))


def test_an_adapter_for_another_hub_model_is_refused(bert):
    save_flexible(bert)
    file = Path("adapter/adapter_config.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"model_name": "bert-base-uncased"}))
    assert resolve_adapter(Repository(name="adapter"), LocalModel("google-bert/bert-base-uncased", "0")).labels
    with pytest.raises(InputError, match="was trained on bert-base-uncased"):
        resolve_adapter(Repository(name="adapter"), LocalModel("google-bert/bert-base-multilingual-cased", "0"))


def run(model, method="classifier", status=0, **more):
    outcome = harness("run", "--submission", submission(model, method, tasks=["reviews.yaml"], **more), status=status)
    return outcome.output if status else [row["prediction"] for row in predictions("runs/mine/reviews")]


def test_labels_are_matched_by_name_and_unnamed_ones_must_be_mapped(bert, reviews):
    save_flexible(bert)
    save_flexible(bert, "swapped", labels=("GOOD", "Bad"))
    first, second = (run({"name": str(bert), "adapter": folder}) for folder in ("adapter", "swapped"))
    assert all(one != other for one, other in zip(first, second, strict=True))
    Path("adapter").rename("old")
    CLASSIFIERS["static"](bert)
    assert "LABEL_0" in run({"name": str(bert), "adapter": "adapter"}, status=2)
    assert run(
        {"name": str(bert), "adapter": "adapter"},
        {"name": "classifier", "labels": {"LABEL_0": "bad", "LABEL_1": "good"}},
    )
    assert "give it as `adapter`" in run("./adapter", status=2)


def test_each_checkpoint_has_its_own_label_order(reviews):
    for folder, labels in [("base", ["good", "bad"]), ("swapped", ["bad", "good"])]:
        save_bert(Path(folder), head="BertForSequenceClassification", id2label=dict(enumerate(labels)))
    assert run({"name": "base", "checkpoints": "swapped"}) == run("swapped") != run("base")


def test_a_ready_adapter_trains_on_with_a_new_head(bert, reviews):
    save_flexible(bert, labels=("yes", "no"))
    run({"name": str(bert), "adapter": "adapter"}, training={"stage": "classification", "trains": "head"})
    harness("export", "runs/mine", "exported")
    before, after = (load_file(f"{folder}/adapter.safetensors") for folder in ("adapter", "exported"))
    assert before.keys() == after.keys() and all(before[name].equal(after[name]) for name in before)
