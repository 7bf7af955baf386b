"""Explanation tasks and the method `probe`."""

import json
import random
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import sacrebleu
import torch
import transformers
import yaml

from harness.backends.base import Session
from harness.backends.local.tokenizer import load_tokenizer
from harness.backends.requests import LayerMeans, unwatched
from harness.probe.answer_leaks import without_answer
from harness.probe.feeds import Material, RandomVectors, States
from harness.probe.fitting import fit
from harness.probe.settings import ProbeSettings
from harness.probe.states import CHUNK, StateFiles
from harness.probe.writing import explain
from harness.results.store import read_result
from harness.results.texts import load_texts
from harness.specs.shipped import shipped
from harness.submissions.loading import load_submission, load_submissions
from tests.toys import (
    ANIMALS,
    dataset,
    harness,
    local_model,
    predictions,
    result,
    save_bert,
    save_model,
    write,
    write_csv,
)

CPU = torch.device("cpu")
SMALL = {"embedding_size": 24, "hidden_size": 64, "learning_rate": 0.01, "batch_size": 16, "epochs": 5, "min_count": 1}
PLACES = ["barn", "field", "river", "house", "forest", "garden", "road", "hill"]


def stored(name, states):
    files = StateFiles(Path(name), *states.shape)
    files.folder.mkdir()
    files.write(lambda first, stop: states[first:stop])
    return files


def scenes(name, count, shuffled):
    """Explanations that name an animal and a place, and states that hold both."""
    rng = np.random.default_rng(count)
    animals, places = rng.integers(len(ANIMALS), size=count), rng.integers(len(PLACES), size=count)
    states = np.hstack([np.eye(len(ANIMALS))[animals], np.eye(len(PLACES))[places]]) + rng.normal(0, 0.05, (count, 20))
    texts = [(f"the {ANIMALS[a]} is in the {PLACES[p]}",) for a, p in zip(animals, places, strict=True)]
    return Material(States(stored(name, (rng.permutation(states) if shuffled else states)[:, None]), (0,)), texts)


def probed(tiny, name, splits, watch=unwatched, **changes):
    settings, tokenizer = ProbeSettings(**SMALL | changes), load_tokenizer(local_model(tiny))
    train, dev, test = splits
    fit(settings, tokenizer, train, dev, 0, Path(name), CPU, watch)
    ids = list(map(str, range(len(test.explanations))))
    return explain(settings, tokenizer, Path(name), test, ids, 0, CPU, unwatched)


@pytest.mark.parametrize("shuffled", [False, True])
def test_states_that_hold_the_content_save_bits_and_shuffled_ones_dont(tiny, shuffled):
    splits = [scenes(name, count, shuffled) for name, count in [("train", 600), ("dev", 100), ("test", 200)]]
    noise = [
        Material(RandomVectors([f"{number} {n}" for n in range(len(each.explanations))], 20, 0), each.explanations)
        for number, each in enumerate(splits)
    ]
    (texts, own), (_, control) = probed(tiny, "states", splits), probed(tiny, "random", noise)
    saved = sum(c.bits - o.bits for c, o in zip(control, own, strict=True)) / len(own)
    right = sum((text,) == human for text, human in zip(texts, splits[2].explanations, strict=True))
    if shuffled:
        assert abs(saved) < 0.4 and right < 15
    else:  # an animal and a place are log2(12 * 8) = 6.6 bits
        assert 6 < saved < 7.2 and right > 190


def test_an_interrupted_probe_continues_to_the_same_weights(tiny):
    splits = [scenes(name, count, False) for name, count in [("train", 64), ("dev", 20), ("test", 21)]]
    totals = []

    @contextmanager
    def watch(total, unit):
        totals.append(total)
        steps = iter(range(10 if len(totals) == 1 else 100))

        def advance(amount):
            if next(steps, None) is None:
                raise KeyboardInterrupt

        yield advance

    with pytest.raises(KeyboardInterrupt):
        probed(tiny, "broken", splits, watch)
    assert probed(tiny, "broken", splits, watch) == probed(tiny, "whole", splits)
    assert totals == [5 * 64, 3 * 64]


def test_sampling_changes_only_its_own_half(tiny):
    splits = [scenes(name, count, True) for name, count in [("train", 200), ("dev", 20), ("test", 40)]]
    written = {
        way: probed(tiny, "probe", splits, sampling=way)[0]
        for way in ("greedy", "top-k", "top-k-first-half", "top-k-second-half")
    }
    opening = {way: [text[:5] for text in texts] for way, texts in written.items()}  # within the first three tokens
    assert opening["greedy"] == opening["top-k-second-half"] != opening["top-k-first-half"] == opening["top-k"]
    assert written["greedy"] != written["top-k-second-half"] and written["top-k-first-half"] != written["top-k"]


@pytest.mark.parametrize("family", ["encoder", "decoder", "encoder-decoder"])
def test_stored_states_are_the_means_of_a_plain_pass(family, bert, tiny, tmp_path):
    folder = {"encoder": bert, "decoder": tiny}.get(family, tmp_path / "t5")
    if family == "encoder-decoder":
        config = transformers.T5Config(vocab_size=40, d_model=16, d_kv=8, d_ff=16, num_layers=2, num_heads=2)
        transformers.T5ForConditionalGeneration(config).save_pretrained(folder)
        transformers.AutoTokenizer.from_pretrained(bert).save_pretrained(folder)
    pairs = [(f"the {animal} is {'so ' * number}good .", "the cat sleeps") for number, animal in enumerate(ANIMALS)]
    shape = load_tokenizer(local_model(folder)).profile
    files = StateFiles(tmp_path, len(pairs), shape.layers + 1, shape.width)
    files.write(lambda first, stop: local_model(folder).answer(LayerMeans(pairs[first:stop]), Session()))
    model, tokenizer = (
        transformers.AutoModel.from_pretrained(folder),
        transformers.AutoTokenizer.from_pretrained(folder),
    )
    for number, pair in enumerate(pairs):
        inputs = tokenizer(*(["\n".join(pair)] if family == "decoder" else pair), return_tensors="pt")
        body, inputs = (
            (model.encoder, {"input_ids": inputs.input_ids}) if family == "encoder-decoder" else (model, inputs)
        )
        expected = torch.cat(body(**inputs, output_hidden_states=True).hidden_states).mean(1).detach()
        np.testing.assert_allclose(files.read(range(3), [number])[0], expected, atol=1e-4)


def test_states_continue_after_their_last_whole_chunk():
    states = np.random.default_rng(0).normal(size=(CHUNK * 2 + 9, 2, 3)).astype(np.float32)
    files, asked = stored("states", states), []
    with Path("states/layer-1.f32").open("r+b") as stream:
        stream.truncate((CHUNK + 5) * 12 + 2)
    files.write(lambda first, stop: asked.append(first) or states[first:stop])
    assert asked == [CHUNK, 2 * CHUNK] and (files.read([0, 1], range(len(states))) == states).all()


@pytest.fixture
def reasons(isolated, bert, tiny):
    rng = random.Random(0)
    for name, count in [("train", 96), ("dev", 24), ("test", 30)]:
        cases = [(rng.choice(ANIMALS), rng.choice(["good", "bad"]), "so " * rng.randrange(4)) for _ in range(count)]
        rows = [
            [f"the {a} is {so}{m} .", m, f"{a} is {m}", f"{m} {a} .", f"{name}{n}"]
            for n, (a, m, so) in enumerate(cases)
        ]
        write_csv(f"{name}.csv", [["text", "label", "why", "why else", "id"], *rows])
    task = {
        "kind": "explanation",
        "data": {name: f"{name}.csv" for name in ("train", "dev", "test")},
        "fields": {"text": "text", "label": "label", "explanations": ["why", "why else"], "id": "id", "group": "id"},
        "probe": SMALL | {"tokenizer": str(tiny)},
        "judge": {"model": str(bert), "training": {"epochs": 4, "learning_rate": 3e-3, "batch_size": 8}},
    }
    return write("reasons.yaml", yaml.safe_dump(task))


def probing(model, name="mine", method=(), **more):
    file = {"model": str(model), "method": {"name": "probe", **dict(method)}, "tasks": ["reasons.yaml"]} | more
    return write(f"{name}.yaml", yaml.safe_dump(file))


def test_a_run_with_its_controls_judge_ablation_gate_and_pages(reasons, bert):
    harness("run", "--submission", probing(bert, method={"layers": [1, "last", "0-1"]}))
    found, rows = result("runs/mine/reasons"), predictions("runs/mine/reasons")
    readings = {name: {metric: m["value"] for metric, m in each.items()} for name, each in found["readings"].items()}
    assert list(readings) == [
        "layer 1",
        "layer 2",
        "layer 0-1",
        "layer 0",
        "gold label",
        "random vectors",
        "copy",
        "human",
    ]
    assert readings["human"]["judge_accuracy"] == readings["gold label"]["judge_accuracy"] == 1
    assert readings["random vectors"]["judge_accuracy"] < 0.8 and readings["random vectors"]["bits_saved"] == 0
    assert found["selected"] == max(found["candidates"], key=lambda candidate: candidate["dev"])["settings"]
    assert found["metrics"] == found["readings"][f"layer {found['selected']['layer']}"]

    own, control = ([row["readings"][name] for row in rows] for name in (rows[0]["source"], "random vectors"))
    bits, tokens = sum(r["bits"] for r in own), sum(r["tokens"] for r in own)
    assert found["metrics"]["perplexity"]["value"] == pytest.approx(2 ** (bits / tokens))
    assert found["metrics"]["bits_saved"]["value"] == pytest.approx((sum(r["bits"] for r in control) - bits) / tokens)
    texts = [item.texts for item in load_texts(read_result(Path("runs/mine/reasons")))]
    references = list(zip(*(each["human"].split("\n") for each in texts), strict=True))
    bleu = sacrebleu.BLEU(lowercase=True, max_ngram_order=2, smooth_method="none")
    expected = bleu.corpus_score([each["generated"] for each in texts], references).score / 100
    assert found["metrics"]["bleu2"]["value"] == pytest.approx(expected) and expected > 0
    assert not any(
        animal in file.read_text() for file in Path("runs/mine").rglob("*.jsonl") for animal in ("cat ", "owl")
    )

    deeper = probing(
        bert,
        "deeper",
        {"layers": "all", "settings": {"lstm_layers": 2, "convolution": True, "normalise": False, "epochs": 5}},
    )
    plan = harness("run", "--submission", deeper, "--dry-run").output
    assert re.search(r"train the judge of reasons +cached", plan) and re.search(r"read reasons train +96 +cached", plan)
    assert (
        "unranked, since it changes the probe's convolution, lstm_layers"
        in harness("run", "--submission", deeper).output
    )
    page = Path("runs/_pages/task.reasons.html").read_text()
    assert "unranked: ablation" in page and "--heat: 1.00" in page and "control: the label alone" in page
    assert texts[0]["generated"] in Path("runs/_pages/items.mine.reasons.html").read_text()
    report = harness("compare", "runs/mine", "runs/mine", "--metric", "bits_saved", "--exact", "--format", "json")
    assert json.loads(report.stdout)["passed"]
    harness("publish", "runs/mine", "runs/deeper", "--task", reasons, "--site", "site")


def test_a_recipes_checkpoints_are_candidates_and_bits_rank_without_a_judge(reasons, tmp_path):
    task = yaml.safe_load(Path(reasons).read_text())
    write(reasons, yaml.safe_dump({key: value for key, value in task.items() if key != "judge"}))
    write("text.txt", "the cat is so good . " * 60)
    stage = {"stage": "causal-lm", "corpus": "text.txt", "block_size": 16, "checkpoints": 2}
    harness(
        "run",
        "--submission",
        probing(save_model(tmp_path / "m"), method={"layers": [0, 2]}, training=stage, seeds=[0, 1]),
    )
    found = result("runs/mine/reasons")
    assert [list(candidate["settings"]) for candidate in found["candidates"]] == [["checkpoint", "layer"]] * 4
    assert (found["dev_metric"], found["chance"], found["counts"]["unanswered"]) == ("bits_saved", 0, 0)
    assert "judge_accuracy" not in found["metrics"] and len(found["metrics"]["bits_saved"]["by_seed"]) == 2


def test_a_model_from_random_weights_is_trained_and_probed(reasons, bert):
    model = {"name": str(bert), "pretrained": False}
    file = probing(bert, method={"layers": "last"}, training={"stage": "classification", "epochs": 1})
    write(file, yaml.safe_dump(yaml.safe_load(Path(file).read_text()) | {"model": model}))
    harness("run", "--submission", file, "--limit", 10)
    assert result("runs/mine/reasons")["training"][0]["documents"] == 96
    (fresh,) = Path("cache/untrained").glob("*/")
    weights = [transformers.AutoModel.from_pretrained(f).embeddings.word_embeddings.weight for f in (bert, fresh)]
    assert weights[0].shape == weights[1].shape and not torch.allclose(*weights)


def test_a_layer_that_the_model_lacks_is_refused_before_any_work(reasons, bert):
    outcome = harness("run", "--submission", probing(bert, method={"layers": [1, 3]}), status=2)
    assert "mine.yaml:2: method.layers: there is no layer 3" in outcome.output and not Path("cache/jobs").exists()


def test_the_fingerprint_holds_the_probe_the_judge_and_the_explanations(reasons, bert):
    before, text = dataset(reasons).fingerprint, Path(reasons).read_text()
    moved = write("moved.yaml", text.replace(str(bert), str(shutil.copytree(bert, "judge"))))
    assert dataset(moved).fingerprint == before
    save_bert("judge", seed=1)
    assert dataset(moved).fingerprint != before
    assert dataset(write("wider.yaml", text.replace("hidden_size: 64", "hidden_size: 65"))).fingerprint != before
    assert dataset(write("fewer.yaml", text.replace("  - why else\n", ""))).fingerprint != before


def test_esnli_reads_files_in_the_makers_layout():
    marks = "Sentence1_marked_{0},Sentence2_marked_{0},Sentence1_Highlighted_{0},Sentence2_Highlighted_{0}".format
    opening = "pairID,gold_label,Sentence1,Sentence2,Explanation_1"
    train = f"{opening},WorkerId,{marks(1)}\n"
    other = f"{opening},{marks(1)},Explanation_2,{marks(2)},Explanation_3,{marks(3)}\n"
    write(
        "esnli_train_1.csv",
        train + 'a#1,neutral,A cat sits.,It waits.,"Sitting, alas, is not waiting.",W,x,y,{},"3,4"\n',
    )
    write(
        "esnli_train_2.csv",
        train + "a#2,entailment,A cat sits.,,Gone.,W,x,y,{},1\na#3,entailment,A hen.,A bird.,No,W,x,y,{},1\n",
    )
    for name in ("dev", "test"):
        rows = (
            f"b#{label},{label},The {name}.,It is.,one,,,,,two,,,,,three,,,,\n"
            for label in ("neutral", "contradiction")
        )
        write(f"esnli_{name}.csv", other + "".join(rows))
    text = re.sub(r"url: .*/(.*)\n.*sha256: .*", r"path: \1", shipped("tasks")["esnli"].read_text())
    data = dataset(write("esnli.yaml", text))
    assert [e.explanations for e in data.splits["train"]] == [("Sitting, alas, is not waiting.",), ("No",)]
    assert data.filtered == 1 and data.splits["test"][1].explanations == ("one", "two", "three")


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ("x = 4\nANSWER:B", "x = 4"),
        ("So x = 2.5 m. Answer B", "So x = 2.5 m."),
        ("x = 4.\nHence option (B) is right.\nB\n", "x = 4."),
        ("B has 4 and A has 2.", "B has 4 and A has 2."),
        ("The answer needs x.\nx = 4", "The answer needs x.\nx = 4"),
        ("x = 4\nAnswer:\nB) 4 metres", "x = 4"),
        ("Ans: B", ""),
    ],
)
def test_closing_words_that_give_the_answer_away_are_removed(written, kept):
    assert without_answer(written, "B") == kept


def test_aqua_trains_on_no_dev_or_test_question(real_data):
    data = dataset("aqua")
    train, others = (
        {e.item.texts["text"] for n in names for e in data.splits[n]} for names in (["train"], ["dev", "test"])
    )
    assert not train & others and data.not_sampled == 2
    assert not any(
        re.search(r"(?i)answer\W*[A-E]\W*$", e.explanations[0]) for split in data.splits.values() for e in split
    )


def test_each_shipped_ablation_is_an_arm_of_the_study():
    arms = {arm.name.partition(".")[2]: (arm.model, arm.method) for arm in load_submissions("probe-ablations")[1:]}
    files = {name: load_submission(f"deberta-xsmall-probe-{name}") for name in arms}
    assert len(arms) == 8 and arms == {name: (each.model, each.method) for name, each in files.items()}
