"""The stages masked-lm and classification, grids, and exporting what they train."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
import yaml
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from sklearn.metrics import f1_score

from harness.backends.local.adapters import library_adapters
from harness.backends.local.adapters.files import has_adapters_library
from harness.backends.local.tokenizer import load_tokenizer
from harness.batching import by_length, length_grouped
from harness.training import loop
from harness.training.stages.base import PASS_TOKENS
from harness.training.stages.masked_lm import MaskedLM, MaskedTokens
from harness.training.stages.text import make_blocks
from tests import toys
from tests.publishing import cards
from tests.toys import ANIMALS, harness, local_model, save_bert, snapshot, submission, write, write_csv

pytestmark = pytest.mark.usefixtures("reviews")
ADAPTER_KINDS = list(library_adapters.library().ADAPTER_CONFIG_MAP) if has_adapters_library() else ["seq_bn"]
RESULT = "runs/mine/reviews"
CLASSIFY = {"stage": "classification", "batch_size": 8, "epochs": 2, "learning_rate": 0.01}
FILL = {"stage": "masked-lm", "corpus": "stories", "block_size": 16, "epochs": 3, "learning_rate": 0.01}
LORA = {"adapter": {"peft": "lora", "r": 4}}


def of_adapters(*values):
    return pytest.param(*values, marks=pytest.mark.adapters)


@pytest.fixture(autouse=True)
def stories(isolated):
    for animal in ANIMALS:
        write(f"stories/{animal}.txt", f"see the {animal} run , see the {animal} rest . " * 4)


def result(folder=RESULT):
    return toys.result(folder)


def predictions(folder=RESULT):
    return toys.predictions(folder)


def run(model, training, *options, status=0, method="classifier", **more):
    file = submission(model, method, training=training, **{"tasks": ["reviews.yaml"]} | more)
    return harness("run", "--submission", file, *options, status=status)


def as_its_card_says(folder):
    return cards.as_its_card_says(folder, yaml.safe_load(Path("mine.yaml").read_text())["model"]["name"])


def plain_logits(model, tokenizer, split, *premise):
    with Path(f"{split}.csv").open() as file, torch.no_grad():
        texts = [row["text"] for row in csv.DictReader(file)]
        return torch.cat(
            [model(**tokenizer(*premise, text, truncation=True, return_tensors="pt")).logits for text in texts]
        )


@pytest.mark.parametrize(
    "training",
    [
        CLASSIFY,
        CLASSIFY | {"trains": "head"},
        of_adapters(CLASSIFY | {"adapter": "seq_bn"}),
        of_adapters(CLASSIFY | {"adapter": "lora[r=4]"}),
        of_adapters(CLASSIFY | {"adapter": "prefix_tuning_flat[prefix_length=2]"}),
        of_adapters([FILL | {"adapter": "seq_bn"}, CLASSIFY]),
        of_adapters([FILL | {"adapter": "seq_bn"}, CLASSIFY | {"trains": "head"}]),
        of_adapters([FILL, CLASSIFY | {"adapter": "seq_bn"}]),
        CLASSIFY | LORA,
        [FILL | LORA, CLASSIFY | {"trains": "head"}],
        [FILL, CLASSIFY | LORA],
        [FILL, CLASSIFY | {"trains": "head"}],
    ],
    ids=str,
)
def test_an_export_loads_as_its_card_says_and_gives_the_results_predictions_and_losses(bert, training):
    run(bert, training)
    harness("export", RESULT, "exported")
    model, tokenizer = as_its_card_says("exported")
    names = ["good", "bad"]
    assert [names[i] for i in plain_logits(model, tokenizer, "test").argmax(1)] == [
        p["prediction"] for p in predictions()
    ]
    log, dev = result()["training"][-1], plain_logits(model, tokenizer, "dev")
    (best,) = [checkpoint for checkpoint in log["checkpoints"] if checkpoint["name"] == log["best"]]
    labels = torch.tensor([0, 1] * 6)
    assert best["held_out_loss"] == pytest.approx(torch.nn.functional.cross_entropy(dev, labels).item(), abs=1e-4)
    assert best["held_out_f1"] == pytest.approx(f1_score(labels, dev.argmax(1), average="weighted"))
    assert best["held_out_f1"] == max(checkpoint["held_out_f1"] for checkpoint in log["checkpoints"])
    assert result()["counts"]["truncated"] == log["truncated"] == 1
    assert result()["submission"]["regime"] == "trained on the task"


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.adapters
def test_an_adapter_learns_the_task_and_stores_only_what_was_trained(bert, precision):
    run(bert, CLASSIFY | {"adapter": "seq_bn[reduction_factor=2]", "epochs": 30, "precision": precision})
    (log,) = result()["training"]
    assert result()["metrics"]["accuracy"]["value"] > 0.9
    (kept,) = Path("cache").glob("jobs/train-*/step-*")
    weights = [weight for file in kept.glob("*.safetensors") for weight in load_file(file).values()]
    assert sum(map(torch.numel, weights)) == log["trained_parameters"]
    assert {weight.dtype for weight in weights} == {torch.float32}
    assert {file.suffix for file in kept.iterdir()} == {".json", ".safetensors"}


def test_training_stops_once_dev_has_not_gained_for_its_patience(bert):
    write_csv("dev.csv", [["text", "label"], ["good", "good"], ["good", "bad"]])  # nothing can be learnt about these
    run(bert, CLASSIFY | {"epochs": 30, "patience": 2})
    (log,) = result()["training"]
    assert len(log["checkpoints"]) < 30 and log["best"] == log["checkpoints"][-3]["name"]


@pytest.mark.slow
@pytest.mark.adapters
@pytest.mark.parametrize("kind", [kind for kind in ADAPTER_KINDS if kind not in ("mtl_lora", "direft")])
def test_every_kind_of_adapter_is_scored_as_it_was_trained(kind):
    rows = [[f"{animal} {mood}", mood] for animal in ANIMALS[:6] for mood in ("good", "bad")]
    write_csv("dev.csv", [["text", "label"], *rows])  # of one length, since padding shows through some kinds
    base = save_bert(Path("base"), hidden_size=128, max_position_embeddings=64)
    run(base, CLASSIFY | {"adapter": kind, "epochs": 1, "learning_rate": 0.001})
    harness("export", RESULT, "exported")
    dev = plain_logits(*as_its_card_says("exported"), "dev")
    loss = torch.nn.functional.cross_entropy(dev, torch.tensor([0, 1] * 6)).item()
    assert result()["training"][0]["checkpoints"][0]["held_out_loss"] == pytest.approx(loss, abs=1e-4)
    guesses = plain_logits(*as_its_card_says("exported"), "test").argmax(1)
    assert [["good", "bad"][i] for i in guesses] == [row["prediction"] for row in predictions()]


@pytest.mark.slow
def test_bertjes_recipe_runs_on_multilingual_bert():
    model = {"name": "google-bert/bert-base-multilingual-cased"}
    spec = {"extends": "bertje", "model": model, "training": {"epochs": 1}, "tasks": ["reviews.yaml"]}
    harness("run", "--submission", write("mine.yaml", json.dumps(spec)))
    harness("export", RESULT, "exported")
    model, tokenizer = as_its_card_says("exported")
    assert result()["training"][0]["trained_parameters"] == model.num_parameters()
    guesses = plain_logits(model, tokenizer, "test").argmax(1)
    assert [["good", "bad"][i] for i in guesses] == [row["prediction"] for row in predictions()]


@pytest.mark.parametrize("more", [{}, LORA, of_adapters({"adapter": "seq_bn"})], ids=str)
@pytest.mark.parametrize("family", ["modernbert", "qwen2", "roberta", "distilbert", "deberta-v2", "t5"])
def test_other_architectures_are_scored_and_exported_as_they_were_trained(bert, family, more):
    small = {"num_hidden_layers": 2, "hidden_size": 32, "num_attention_heads": 2, "num_key_value_heads": 2}
    small |= {"intermediate_size": 48, "vocab_size": 64, "max_position_embeddings": 40, "pad_token_id": 0}
    small |= {"d_kv": 16, "d_ff": 48, "num_decoder_layers": 1, "eos_token_id": 3, "decoder_start_token_id": 0}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **small, initializer_range=0.2)
    transformers.AutoModel.from_config(config).save_pretrained("base")
    tokenizer = transformers.AutoTokenizer.from_pretrained(bert, model_input_names=["input_ids", "attention_mask"])
    tokenizer.save_pretrained("base")
    write_csv("test.csv", [["text", "label"], *toys.review_rows(ANIMALS[10:])])
    if more not in ({}, LORA) and family == "modernbert":
        assert "random weights" in run("base", CLASSIFY | more, status=2).output and not Path("cache/jobs").exists()
        return
    run("base", CLASSIFY | more | {"epochs": 1})
    harness("export", RESULT, "exported")
    loss = torch.nn.functional.cross_entropy(
        plain_logits(*as_its_card_says("exported"), "dev"), torch.tensor([0, 1] * 6)
    )
    assert result()["training"][0]["checkpoints"][0]["held_out_loss"] == pytest.approx(loss.item(), abs=1e-4)
    guesses = plain_logits(*as_its_card_says("exported"), "test").argmax(1)
    assert [["good", "bad"][i] for i in guesses] == [row["prediction"] for row in predictions()]


def test_training_the_head_alone_leaves_the_body_as_it_was(bert):
    run(bert, CLASSIFY | {"trains": "head"})
    harness("export", RESULT, "exported")
    before, after = load_file(bert / "model.safetensors"), load_file("exported/model.safetensors")
    assert {name for name in after if name not in before or not before[name].equal(after[name])} == {
        "classifier.weight",
        "classifier.bias",
    }


def test_classification_gives_the_losses_of_a_plain_loop(tmp_path, monkeypatch):
    start = save_bert(tmp_path / "start", hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    monkeypatch.setattr("harness.training.passes.PASS_TOKENS", 64)
    recipe = CLASSIFY | {"batch_size": 100, "epochs": 3, "warmup": 0, "weight_decay": 0, "learning_rate": 0.003}
    run(start, recipe | {"epochs": 1, "learning_rate": 1e-12})
    harness("export", RESULT, "untrained")
    run(start, recipe)
    model, tokenizer = as_its_card_says("untrained")
    with Path("train.csv").open() as file:
        rows = list(csv.DictReader(file))
    batch = tokenizer([row["text"] for row in rows], truncation=True, padding=True, return_tensors="pt")
    optimizer, losses = torch.optim.AdamW(model.parameters(), weight_decay=0), []
    for step in range(3):
        optimizer.param_groups[0]["lr"] = 0.003 * (1 - step / 3)
        loss = model(**batch, labels=torch.tensor([row["label"] == "bad" for row in rows]).long()).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    assert [c["train_loss"] for c in result()["training"][0]["checkpoints"]] == pytest.approx(losses, abs=1e-3)


def test_masked_lm_starts_from_the_pretrained_head_and_its_export_has_its_loss(bert):
    run(bert, FILL | LORA | {"epochs": 8}, method="similarity")
    harness("export", RESULT, "exported")
    tokenizer = load_tokenizer(local_model(bert))
    blocks = make_blocks(MaskedLM(**FILL), tokenizer, 0)
    assert all(block[0] == 2 and block[-1] == 3 and len(block) <= 16 for block in blocks.train)
    torch.manual_seed(0)
    rows = list(map(MaskedTokens(blocks, tokenizer, 0.15).masked, blocks.held_out))
    rows = [(ids, targets, count) for ids, targets in rows if (count := (targets != -100).sum())]

    def loss(model):
        total = sum(model(ids[None], labels=targets[None]).loss * count for ids, targets, count in rows)
        return pytest.approx(total.item() / sum(count for *_, count in rows).item(), abs=1e-4)

    (log,) = result()["training"]
    lowest = min(checkpoint["held_out_loss"] for checkpoint in log["checkpoints"])
    assert log["initial_held_out_loss"] == loss(transformers.AutoModelForMaskedLM.from_pretrained(bert))
    assert lowest == loss(as_its_card_says("exported")[0]) and lowest < log["initial_held_out_loss"]


def test_a_grid_is_chosen_on_the_mean_dev_score_and_each_seed_exports_its_own(bert):
    stages = [FILL | {"epochs": 1}, CLASSIFY | {"learning_rate": [1e-9, 0.003], "epochs": 8}]
    lines = [line for line in run(bert, stages, seeds=[0, 1]).stdout.splitlines() if "held-out loss went" in line]
    assert [line.partition(":")[0] for line in lines] == ["masked-lm", "classification, stage 2 learning_rate 0.003"]
    found = result()
    assert found["selected"] == {"stage 2 learning_rate": "0.003"} and len(found["training"]) == 2 + 4
    assert found["candidates"][0]["dev"] < found["candidates"][1]["dev"]
    assert found["submission"]["spec"]["training"][1]["learning_rate"] == [1e-9, 0.003]
    for seed in (0, 1):
        harness("export", RESULT, f"seed-{seed}", "--seed", seed)
        guesses = plain_logits(*as_its_card_says(f"seed-{seed}"), "test").argmax(1)
        assert [["good", "bad"][i] for i in guesses] == [p["prediction"] for p in predictions() if p["seed"] == seed]
    assert snapshot("seed-0")["model.safetensors"] != snapshot("seed-1")["model.safetensors"]
    page = next(Path("runs").rglob("submission.mine.html")).read_text()
    assert page.count("<h2>Training") == 1 and "classification on reviews, stage 2 learning_rate 0.003" in page
    harness("publish", "runs/mine", "--task", "reviews.yaml", "--check")


@pytest.mark.adapters
def test_a_causal_adapter_is_exported_at_the_chosen_checkpoint(tiny):
    recipe = {"stage": "causal-lm", "corpus": "stories", "block_size": 32, "checkpoints": 2, "adapter": "lora"}
    run(tiny, recipe | {"learning_rate": [0.01, 0.1]}, method="likelihood")
    assert len(result()["candidates"]) == 4
    harness("export", RESULT, "exported")
    trained = predictions()
    file = submission({"name": str(tiny), "adapter": "exported"}, name="again", tasks=["reviews.yaml"])
    harness("run", "--submission", file)
    assert predictions("runs/again/reviews") == trained and as_its_card_says("exported")[0].active_adapters


@pytest.mark.parametrize("more", [{}, LORA, of_adapters({"adapter": "seq_bn"})], ids=str)
def test_a_gpt2_head_reads_the_last_real_token(tiny, more):
    run(tiny, CLASSIFY | more)
    harness("export", RESULT, "exported")
    logits = plain_logits(*as_its_card_says("exported"), "dev")
    (log,) = result()["training"]
    (loss,) = [checkpoint["held_out_loss"] for checkpoint in log["checkpoints"] if checkpoint["name"] == log["best"]]
    assert loss == pytest.approx(torch.nn.functional.cross_entropy(logits, torch.tensor([0, 1] * 6)).item(), abs=1e-4)
    guesses = plain_logits(*as_its_card_says("exported"), "test").argmax(1)
    assert [["good", "bad"][i] for i in guesses] == [row["prediction"] for row in predictions()]


@pytest.mark.adapters
def test_an_adapter_gives_the_same_logits_in_a_new_process_and_an_error_without_its_head(bert):
    task = (
        Path("reviews.yaml")
        .read_text()
        .replace("classification", "verification")
        .replace("text: text", "hypothesis: text")
    )
    write("reviews.yaml", task + "positive: [good]\n")
    run(bert, CLASSIFY | {"adapter": "seq_bn[dropout=0.5]"})
    harness("export", RESULT, "exported")
    file = submission({"name": str(bert), "adapter": "exported"}, "classifier", "again", tasks=["reviews.yaml"])
    scores = [row["score"] for row in predictions()]
    shutil.rmtree("cache")
    subprocess.run([sys.executable, "-m", "harness", "run", "--submission", file], check=True, capture_output=True)
    assert [row["score"] for row in predictions("runs/again/reviews")] == scores
    model, tokenizer = as_its_card_says("exported")
    assert scores == pytest.approx(plain_logits(model, tokenizer, "test", "").diff().flatten().tolist(), abs=1e-4)
    model.set_active_adapters(None)
    assert scores != pytest.approx(plain_logits(model, tokenizer, "test", "").diff().flatten().tolist(), abs=1e-2)
    Path("exported/model_head.safetensors").unlink()
    assert "lacks its head's weights" in harness("run", "--submission", file, status=2).output


@pytest.mark.parametrize("adapter", [LORA, of_adapters({"adapter": "seq_bn"})], ids=str)
def test_an_interrupted_adapter_goes_on_to_the_weights_of_an_unbroken_one(bert, monkeypatch, adapter):
    recipe = [FILL | adapter, CLASSIFY | {"epochs": 3}]
    run(bert, recipe, against=None)
    whole, save = result()["training"], loop._Loop._save_state
    shutil.rmtree("cache")

    def save_and_stop(self, log):
        save(self, log)
        raise KeyboardInterrupt

    monkeypatch.setattr(loop._Loop, "_save_state", save_and_stop)
    for _ in range(4):
        run(bert, recipe, against=None, status=130)
    run(bert, recipe, against=None)
    hashes = [[c["weights"] for log in logs for c in log["checkpoints"]] for logs in (whole, result()["training"])]
    assert hashes[0] == hashes[1]


def test_test_labels_and_a_limit_change_nothing_in_training(bert):
    run(bert, CLASSIFY, "--limit", 2)
    write(
        "test.csv", Path("test.csv").read_text().replace(",good", ",x").replace(",bad", ",good").replace(",x", ",bad")
    )
    run(bert, CLASSIFY)
    assert len(list(Path("cache/jobs").glob("train-*"))) == 1


def test_an_export_overwrites_nothing_and_needs_the_checkpoint(bert):
    run(bert, CLASSIFY, title="<b>*mine*</b>")
    write("taken/notes.txt", "keep me")
    assert "not empty" in harness("export", RESULT, "taken", status=2).output
    assert "no seed 3" in harness("export", RESULT, "new", "--seed", 3, status=2).output
    harness("export", "runs/mine", "card")
    assert r"# \<b\>\*mine\*\</b\>" in Path("card/README.md").read_text()
    next(Path("cache").glob("jobs/*/step-*/model.safetensors")).write_bytes(b"cut")
    assert "damaged" in harness("export", RESULT, "new", status=1).output and not Path("new").exists()


@pytest.mark.parametrize(
    ("training", "message"),
    [
        of_adapters(CLASSIFY | {"adapter": "seqbn"}, 'use "seq_bn"'),
        of_adapters(CLASSIFY | {"adapter": "lora[rank=4]"}, "can't add"),
        of_adapters(CLASSIFY | {"adapter": "direft"}, "use noreft"),
        of_adapters(CLASSIFY | {"adapter": "lora[r=1000000000]"}, "larger than the model"),
        (CLASSIFY | {"adapter": "/etc/adapter.json"}, "no kind of adapter"),
        (CLASSIFY | {"learning_rate": [0.1, "fast"]}, 'training.learning_rate: found "fast"'),
        (CLASSIFY | {"learning_rate": ["1e-4", "0.0001"]}, "twice"),
        (CLASSIFY | {"epochs": list(range(1, 20)), "batch_size": list(range(1, 20))}, "combinations"),
        (CLASSIFY | {"patiense": 2}, 'use "patience"'),
        (CLASSIFY | {"trains": "adapter"}, "say which kind"),
        ([CLASSIFY, FILL], "put it last"),
        (FILL, "needs a head"),
        ([FILL | {"adapter": "lora"}, CLASSIFY | {"adapter": "seq_bn"}], "goes on with the adapter"),
        ([FILL | {"adapter": "lora"}, CLASSIFY | {"trains": "model"}], "goes on with the adapter"),
        of_adapters([FILL | {"adapter": "prompt_tuning"}, CLASSIFY], "classification only"),
        ([FILL | {"stage": "causal-lm"}, CLASSIFY], "trains decoders"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_recipe_is_refused_before_any_training(bert, training, message):
    assert message in run(bert, training, status=2).output
    assert not Path("cache/jobs").exists()


def test_classification_needs_train_and_dev(bert):
    write("reviews.yaml", Path("reviews.yaml").read_text().replace("  dev: dev.csv\n", ""))
    assert "splits: {dev: {from: train" in run(bert, CLASSIFY, status=2).output


@given(st.lists(st.integers(1, 2000), min_size=1, max_size=300), st.integers(1, 40), st.integers(0, 9))
def test_every_example_is_in_one_batch_and_one_pass(lengths, size, seed):
    batches, parts = length_grouped(lengths, size, seed, 0), list(by_length(lengths, PASS_TOKENS))
    for groups in (batches, parts):
        assert sorted(index for group in groups for index in group) == list(range(len(lengths)))
    assert len(batches) == -(-len(lengths) // size)
    assert all(len(part) == 1 or len(part) * max(lengths[i] for i in part) <= PASS_TOKENS for part in parts)
