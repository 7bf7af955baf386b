"""PEFT's adapters, ready or trained by a recipe, against PEFT itself."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from harness.backends.local.adapters.files import has_adapters_library
from harness.backends.local.backend import LocalBackend
from harness.backends.local.source import resolve_adapter
from harness.backends.requests import Classify, Embed, Score, unwatched
from harness.errors import InputError
from harness.specs.repository import Repository
from tests.toys import harness, local_model, predictions, result, save_bert, snapshot, submission

CLASSIFIER, CAUSAL = transformers.AutoModelForSequenceClassification, transformers.AutoModelForCausalLM
TEXTS = ["the cat is good .", "the owl is so so so bad , see the owl run ."]
LORA = {"peft": "lora", "r": 4}


def save(model, config, folder="adapter"):
    torch.manual_seed(len(folder))
    model = peft.get_peft_model(model, config)
    for weight in model.parameters():
        if weight.requires_grad:
            torch.nn.init.normal_(weight, std=0.2)
    model.save_pretrained(folder)
    return model.eval()


def adapted(base, folder="adapter"):
    model = local_model(base)
    return model.adapted(resolve_adapter(Repository(name=folder), model))


def ask(base, request, folder="adapter"):
    return LocalBackend("cpu").answer(adapted(base, folder), request, unwatched)


@torch.no_grad()
def plain(model, base):
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    return [model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True) for text in TEXTS]


def check_decoder(model, base, folder="adapter"):
    outputs, tokenizer = plain(model, base), transformers.AutoTokenizer.from_pretrained(base)
    expected = [
        output.logits[0, :-1].log_softmax(-1).gather(1, torch.tensor(tokenizer(text).input_ids[1:])[:, None]).sum()
        for text, output in zip(TEXTS, outputs, strict=True)
    ]
    found = ask(base, Score([("the", [text[3:] for text in TEXTS])]), folder)[0]
    np.testing.assert_allclose(found, expected, atol=1e-3)
    states = [output.hidden_states[-1][0, -1] for output in outputs]
    np.testing.assert_allclose(ask(base, Embed(TEXTS), folder), states, atol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"modules_to_save": ["lm_head"]},
        {"modules_to_save": ["wte", "ln_f"]},
        {"modules_to_save": ["wte"], "ensure_weight_tying": True},
        {"target_modules": ["wte", "lm_head", "c_fc"]},
        {"trainable_token_indices": [1169, 3797]},
        {"bias": "all", "use_rslora": True},
        {"layers_to_transform": [1], "target_modules": ["c_attn"]},
        {"target_modules": r"transformer\.h\.1\..*c_proj", "rank_pattern": {r"^transformer\..*mlp.c_proj": 2}},
        {"target_modules": ["c_fc"], "exclude_modules": r"transformer\.h\.0\..*"},
        {"alpha_pattern": {"transformer.h.0.attn.c_attn": 64}, "rank_pattern": {"h.1.attn.c_attn": 2}},
    ],
    ids=str,
)
def test_a_decoder_gives_pefts_log_probabilities_and_states(tiny, settings):
    save(CAUSAL.from_pretrained(tiny), peft.LoraConfig(task_type="CAUSAL_LM", **settings))
    check_decoder(peft.PeftModel.from_pretrained(CAUSAL.from_pretrained(tiny), "adapter"), tiny)


def test_an_adapter_that_was_trained_with_a_pad_token_needs_no_tokenizer_of_its_own(tiny):
    model = CAUSAL.from_pretrained(tiny)
    model.resize_token_embeddings(50258)
    check_decoder(save(model, peft.LoraConfig(task_type="CAUSAL_LM")), tiny)


@pytest.mark.parametrize("key", ["checkpoints", "adapter"])
def test_an_adapter_with_added_words_is_refused_without_its_tokenizer(tiny, claims, key):
    model = CAUSAL.from_pretrained(tiny)
    model.resize_token_embeddings(50260, mean_resizing=False)
    save(model, peft.LoraConfig(task_type="CAUSAL_LM", modules_to_save=["wte", "lm_head"]), "out/checkpoint-1")
    file = submission({"name": str(tiny), key: "out/checkpoint-1"})
    assert "save its own tokenizer" in harness("run", "--submission", file, status=2).output


def test_patterns_of_ia3_find_their_layers_without_the_head(tiny):
    patterns = {"target_modules": r"transformer\..*(c_attn|c_fc)", "feedforward_modules": r"transformer\..*c_fc"}
    check_decoder(save(CAUSAL.from_pretrained(tiny), peft.IA3Config(task_type="CAUSAL_LM", **patterns)), tiny)


def test_an_adapter_of_a_masked_lm_embeds_though_that_had_no_pooler(bert):
    config = peft.LoraConfig(bias="all", target_modules=["dense"])
    model = save(transformers.AutoModelForMaskedLM.from_pretrained(bert), config)
    expected = [output.hidden_states[-1][0].mean(0) for output in plain(model, bert)]
    np.testing.assert_allclose(ask(bert, Embed(TEXTS)), expected, atol=1e-4)


@pytest.mark.parametrize("kind", [peft.LoraConfig, peft.IA3Config, partial(peft.LoraConfig, bias="all")])
def test_a_classifier_gives_pefts_logits(bert, kind):
    model = save(CLASSIFIER.from_pretrained(bert), kind(task_type="SEQ_CLS"))
    expected = torch.cat([output.logits for output in plain(model, bert)])
    np.testing.assert_allclose(ask(bert, Classify([(text, None) for text in TEXTS])), expected, atol=1e-4)


def test_any_missing_weight_is_an_error(bert):
    save(CLASSIFIER.from_pretrained(bert), peft.LoraConfig(task_type="SEQ_CLS"))
    weights = {name: weight.clone() for name, weight in load_file("adapter/adapter_model.safetensors").items()}
    for lost in (min(weights), max(weights)):
        save_file(
            {name: weight for name, weight in weights.items() if name != lost}, "adapter/adapter_model.safetensors"
        )
        with pytest.raises(InputError, match="lacks"):
            ask(bert, Classify([("good", None)]))


def test_a_head_that_reads_a_pooler_which_was_never_saved_is_an_error(tmp_path):
    base = save_bert(tmp_path / "base", head="BertForMaskedLM")
    save(CLASSIFIER.from_pretrained(base), peft.LoraConfig(task_type="SEQ_CLS"))
    with pytest.raises(InputError, match="pooler"):
        ask(base, Classify([("good", None)]))


@pytest.mark.parametrize("shape", [{"num_hidden_layers": 1}, {"num_hidden_layers": 3}, {"hidden_size": 16}], ids=str)
def test_an_adapter_for_a_model_of_another_shape_is_an_error(bert, tmp_path, shape):
    save(CLASSIFIER.from_pretrained(bert), peft.LoraConfig(task_type="SEQ_CLS"))
    with pytest.raises(InputError):
        ask(save_bert(tmp_path / "other", **shape), Classify([("good", None)]))


def test_kinds_that_need_pefts_wrapper_are_refused(tiny):
    save(CAUSAL.from_pretrained(tiny), peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2))
    with pytest.raises(InputError, match="LoRA and IA3"):
        ask(tiny, Embed(TEXTS))


def save_llama(tiny, folder="llama"):
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
    transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=50257, **sizes)).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(tiny).save_pretrained(folder)
    return Path(folder).absolute()


@pytest.mark.parametrize("library", ["peft", pytest.param("adapters", marks=pytest.mark.adapters)])
def test_an_adapter_leaves_a_bfloat16_model_as_it_is(tiny, library):
    base = save_llama(tiny)
    model = CAUSAL.from_pretrained(base)
    if library == "peft":
        peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM")).save_pretrained("adapter")
    else:
        pytest.importorskip("adapters").init(model)
        model.add_adapter("new", "lora")
        model.save_adapter("adapter", "new", with_head=False, use_safetensors=True)
    # A new LoRA adds zeros, and rounded rotary frequencies would show at late positions.
    request = Embed(["word " * 500])
    with_adapter, without = (
        LocalBackend("cpu").answer(replace(each, dtype="bfloat16"), request, unwatched)
        for each in (adapted(base), local_model(base))
    )
    np.testing.assert_array_equal(with_adapter, without)


def test_each_of_trainers_adapter_folders_is_a_candidate(tiny, claims):
    for step in (50, 100):
        save(CAUSAL.from_pretrained(tiny), peft.LoraConfig(task_type="CAUSAL_LM"), f"out/checkpoint-{step}")
    harness("run", "--submission", submission({"name": str(tiny), "checkpoints": "out/checkpoint-*"}))
    assert [each["settings"]["checkpoint"] for each in result()["candidates"]] == ["checkpoint-50", "checkpoint-100"]
    chosen, found = result()["selected"]["checkpoint"], result()["model"]["adapter"]
    scores = predictions()
    harness("run", "--submission", submission({"name": str(tiny), "adapter": f"out/{chosen}"}))
    assert predictions() == scores and result()["model"]["adapter"] == found


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_a_trained_lora_is_an_ordinary_peft_folder_and_trains_to_the_same_bytes(tiny, claims, family, monkeypatch):
    base = tiny if family == "gpt2" else save_llama(tiny)
    Path("text.txt").write_text("The owl sleeps in the barn. " * 60)
    stage = {"stage": "causal-lm", "corpus": "text.txt", "block_size": 16, "learning_rate": 0.02, "adapter": LORA}
    for folder in ("exported", "again"):
        monkeypatch.setenv("HARNESS_CACHE", str(Path(f"{folder}-cache").absolute()))
        harness("run", "--submission", submission(base, training=stage))
        harness("export", "runs/mine", folder)
    assert snapshot("exported") == snapshot("again")
    (run,) = result()["training"]
    assert run["checkpoints"][-1]["held_out_loss"] < run["initial_held_out_loss"]
    assert run["trained_parameters"] == sum(w.numel() for w in load_file("exported/adapter_model.safetensors").values())
    check_decoder(peft.PeftModel.from_pretrained(CAUSAL.from_pretrained(base), "exported"), base, "exported")


@pytest.mark.parametrize("head", ["BertForPreTraining", "BertForMaskedLM"])
def test_one_lora_goes_through_masked_lm_and_classification(reviews, head):
    base = save_bert(Path("base").absolute(), head=head)
    Path("text.txt").write_text("\n".join(f"the cat is good , see the owl run {'so ' * n}." for n in range(30)))
    stages = [
        {"stage": "masked-lm", "corpus": "text.txt", "block_size": 16, "adapter": LORA},
        {"stage": "classification", "learning_rate": 0.02, "epochs": 12, "batch_size": 8},
    ]
    harness("run", "--submission", submission(base, "classifier", training=stages, tasks=["reviews.yaml"]))
    assert result("runs/mine/reviews")["metrics"]["accuracy"]["value"] > 0.9
    harness("export", "runs/mine", "exported")
    model = peft.PeftModel.from_pretrained(CLASSIFIER.from_pretrained(base), "exported")
    expected = torch.cat([output.logits for output in plain(model, base)])
    np.testing.assert_allclose(ask(base, Classify([(text, None) for text in TEXTS]), "exported"), expected, atol=1e-4)
    trained = predictions("runs/mine/reviews")
    ready = {"name": str(base), "adapter": "exported"}
    harness("run", "--submission", submission(ready, "classifier", tasks=["reviews.yaml"]))
    assert predictions("runs/mine/reviews") == trained


def test_a_ready_adapter_with_added_words_trains_on_under_a_new_head(bert, reviews):
    tokenizer, model = transformers.AutoTokenizer.from_pretrained(bert), CLASSIFIER.from_pretrained(bert, num_labels=3)
    tokenizer.add_tokens(["so so"])
    model.resize_token_embeddings(len(tokenizer))
    save(model, peft.LoraConfig(task_type="SEQ_CLS"))
    tokenizer.save_pretrained("adapter")
    ready, stage = {"name": str(bert), "adapter": "adapter"}, {"stage": "classification", "trains": "head"}
    harness("run", "--submission", submission(ready, "classifier", training=stage, tasks=["reviews.yaml"]))
    harness("export", "runs/mine", "exported")
    before, after = (load_file(f"{folder}/adapter_model.safetensors") for folder in ("adapter", "exported"))
    assert before.keys() == after.keys() and len(after["base_model.model.classifier.weight"]) == 2
    assert all(before[name].equal(after[name]) for name in before if "classifier" not in name)
    assert "so so" in transformers.AutoTokenizer.from_pretrained("exported").get_vocab()


def test_ranks_can_be_a_grid_and_a_wrong_layer_is_refused_in_the_plan(bert, reviews):
    stage = {"stage": "classification", "epochs": 1, "adapter": [LORA, LORA | {"r": 2}]}
    harness("run", "--submission", submission(bert, "classifier", training=stage, tasks=["reviews.yaml"]))
    stored = result("runs/mine/reviews")
    assert [each["settings"] for each in stored["candidates"]] == [{"adapter": f"peft lora r={r}"} for r in (4, 2)]
    assert [each["r"] for each in stored["submission"]["spec"]["training"][0]["adapter"]] == [4, 2]
    for wrong, message in [({"target_modules": "q_proj"}, "attention.self.query"), ({"alpha": 4}, "lora_alpha")]:
        file = submission(bert, "classifier", training=stage | {"adapter": LORA | wrong}, tasks=["reviews.yaml"])
        assert message in harness("run", "--dry-run", "--submission", file, status=2).output


@pytest.mark.parametrize("option", [["--dry-run"], []])
def test_without_the_adapters_library_its_kinds_are_refused_in_the_plan(bert, reviews, monkeypatch, option):
    if has_adapters_library():
        monkeypatch.setattr("importlib.metadata.distributions", lambda **which: [])
    file = submission(bert, "classifier", training={"stage": "classification", "adapter": "seq_bn"}, tasks=[reviews])
    assert "pip install '.[adapters]'" in harness("run", "--submission", file, *option, status=2).output
    assert not Path("cache/jobs").exists()
