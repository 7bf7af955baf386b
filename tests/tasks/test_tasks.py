"""Splits, fingerprints, and the shipped tasks."""

import random
import re
from collections import Counter
from itertools import permutations, product
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from harness.specs.shipped import shipped
from harness.tasks.dataset import load_dataset
from harness.tasks.loading import load_task
from tests.toys import dataset, write, write_csv

GENERATED = {
    "agreement": ("07a9a5d1c6eb9f02", 360, 1800),
    "ordering": ("f10b713fc5e9a01f", 240, 1200),
    "syllogisms": ("7398fd2f2558c92d", 252, 1260),
}
DOWNLOADED = {
    "snli": ("67cb45c8405a453d", 420, 2000),
    "com2sense": ("af7d75c00d8c838f", 420, 1454),
    "deduction": ("a3f237f8cd628017", 420, 2000),
    "fantasy": ("74cf7d32a47c0f75", 60, 141),
    "deduction-choice": ("f28d70ae88e38a6c", 0, 1500),
    "sick-nl": ("6d2558815e66e6c1", 495, 4906),
    "sick-nl-stress": ("16837592582e9d10", 495, 940),
    "dbrd-2k": ("67d828a10234e58f", 200, 600),
    "snli-3way": ("119fd4dad7e7282a", 1500, 9824),
    "esnli-small": ("54ab3732a96c0606", 984, 2000),
    "aqua": ("e8c12107fefb9679", 253, 254),
    "wikipedia": ("a2425e88bf6f0a88", 0, 240),
    "blimp": ("10f7b25bc4cd1aad", 0, 67000),
    "blimp-small": ("a5bd3f1f6f3ef00d", 670, 2680),
    "lambada": ("222f51965d29803b", 0, 5153),
    "piqa": ("38edf505c7a8a28c", 0, 1838),
    "arc-easy": ("b96cc6003d6431b2", 570, 2376),
    "winogrande": ("131fdb19b38def94", 0, 1267),
    "xquad": ("14f7296bc135ae1b", 0, 1190),
    "copa-nl": ("391cd032dbf4d1d4", 100, 500),
}
OVERLAP = {
    "sick-nl": {"items": 8, "groups": 1753},
    "sick-nl-stress": {"items": 5, "groups": 230},
    "copa-nl": {"items": 0, "groups": 1},
}


def identity(name):
    data = dataset(name)
    assert data.overlap == OVERLAP.get(name, {"items": 0, "groups": 0})
    return data.fingerprint, len(data.splits.get("dev", [])), len(data.splits["test"])


def test_every_shipped_task_is_pinned_here():
    assert shipped("tasks").keys() == GENERATED.keys() | DOWNLOADED.keys() | {
        "dbrd",
        "esnli",
        "blimp-lm-eval",
    }  # not at hand


@pytest.mark.parametrize("name", GENERATED)
def test_a_generated_tasks_fingerprint(name):
    assert identity(name) == GENERATED[name]


@pytest.mark.parametrize("name", DOWNLOADED)
def test_a_downloaded_tasks_fingerprint(name, real_data):
    assert identity(name) == DOWNLOADED[name]


def test_the_small_blimp_has_forty_pairs_of_each_paradigm_in_twelve_phenomena(real_data):
    test = dataset("blimp-small").splits["test"]
    assert list(Counter(example.slices["paradigm"] for example in test).values()) == [40] * 67
    assert len({example.slices["phenomenon"] for example in test}) == 12


def test_dbrd_reads_a_sample_in_the_makers_layout(real_data):
    sample = next(real_data.rglob("DBRD_v3_sample.tgz"))
    text = re.sub(r"url: .*\n.*sha256: .*", f"path: {sample}", shipped("tasks")["dbrd"].read_text())
    splits = dataset(write("dbrd.yaml", text.replace("size: 0.1", "size: 4, balance: true"))).splits
    assert {name: len(split) for name, split in splits.items()} == {"dev": 4, "test": 12, "train": 8}
    for name, split in splits.items():  # the makers number train before test, and give positive reviews odd numbers
        assert all(
            (int(e.item.id) > 20028, int(e.item.id) % 2) == (name == "test", e.label == "positive") for e in split
        )


def test_labels_are_counted_as_their_makers_count_them(real_data):
    def counts(task, split):
        found = Counter(example.label for example in dataset(task).splits[split])
        return [found[label] for label in ("entailment", "neutral", "contradiction")]

    assert counts("sick-nl", "test") == [1404, 2790, 712] and counts("snli-3way", "train") == [6015, 5899, 6086]


def test_a_file_for_each_item_with_its_label_as_the_folder():
    for name, data in [
        ("Good/1.txt", b"caf\xe9\r\nfine"),
        ("bad/2.TXT", b"no"),
        ("bad/._2.txt", b"\0"),
        ("x.png", b"\0"),
    ]:
        Path(write(f"reviews/{name}", "")).write_bytes(data)
    source = "data: {test: {path: reviews, format: files}}\nfields: {id: name, text: text, label: folder}"
    test = dataset(write("t.yaml", f"kind: classification\nlabels: [good, bad]\n{source}")).splits["test"]
    assert [(e.item.id, e.item.texts["text"], e.label) for e in test] == [
        ("1", "café\nfine", "good"),
        ("2", "no", "bad"),
    ]


def test_where_picks_each_splits_rows_and_counts_those_that_none_takes():
    parts = ["dev", "Dev ", "TEST", "test", "tset"]
    write_csv("all.csv", [["claim", "label", "Part"], *([f"claim {n}", n % 2, part] for n, part in enumerate(parts))])
    data = "".join(f"  {name}: {{path: all.csv, where: {{part: {name}}}}}\n" for name in ("dev", "test"))
    found = dataset(write("t.yaml", f"kind: verification\nfields: {{hypothesis: claim, label: label}}\ndata:\n{data}"))
    assert [len(found.splits["dev"]), len(found.splits["test"]), found.filtered] == [2, 2, 1]


def test_deduction_is_balanced_within_each_size(real_data):
    counts = Counter((e.slices["size"], e.label) for e in dataset("deduction").splits["test"])
    assert all(counts[size, True] == counts[size, False] > 0 for size in "357")


def test_com2sense_groups_are_complementary_pairs(real_data):
    test = dataset("com2sense").splits["test"]
    assert set(Counter(e.item.group for e in test).values()) == {2}
    assert len({(e.item.group, e.label) for e in test}) == len(test) - 1  # the makers labelled one pair false twice


def cut(rows, title=""):
    write_csv("all.csv", [["id", "premise", "hypothesis", "label"], *rows])
    text = f"""
        title: "{title}"
        kind: verification
        data: {{all: all.csv}}
        fields: {{id: id, premise: premise, hypothesis: hypothesis, label: label}}
        splits: {{dev: {{from: all, size: 0.3}}, test: {{from: all}}}}
    """
    return dataset(write("task.yaml", text))


@given(st.lists(st.integers(2, 4), min_size=6, max_size=20), st.integers())
def test_splits_keep_groups_whole_lose_nothing_and_ignore_the_order_of_rows(sizes, seed):
    rows = [[f"{g}-{n}", f"Story {g}.", f"Claim {n}.", n % 2] for g, size in enumerate(sizes) for n in range(size)]
    data = cut(rows)
    dev, test = ({e.item.texts["premise"] for e in data.splits[name]} for name in ("dev", "test"))
    assert not dev & test and sum(map(len, data.splits.values())) == len(rows)
    assert cut(random.Random(seed).sample(rows, len(rows)), "Another title").fingerprint == data.fingerprint
    rows[0][2] = "Another claim."
    assert cut(rows).fingerprint != data.fingerprint


def test_a_limit_changes_the_fingerprint_unless_it_cuts_nothing():
    task = load_task("ordering")
    assert len({load_dataset(task, limit).fingerprint for limit in (None, 5000)}) == 1
    assert load_dataset(task, 50).fingerprint != load_dataset(task).fingerprint


BEFORE, AFTER = "to the left of|ahead of|above|north of", "to the right of|behind|below|south of"


def holds(sentence, order):
    if found := re.fullmatch(rf"(.+) is (?:({BEFORE})|{AFTER}) (.+)", sentence):
        return (order.index(found[1]) < order.index(found[3])) == bool(found[2])
    thing, place, end = re.fullmatch(r"(.+) is (\w+) from the (.+)", sentence).groups()
    seen = order if end in ("left", "front", "top", "north end") else order[::-1]
    return seen[["first", "second", "third"].index(place)] == thing


def test_ordering_labels_agree_with_trying_every_order():
    solutions = {}
    for example in [e for split in dataset("ordering").splits.values() for e in split]:
        premise, hypothesis = (text.lower().rstrip(".") for text in example.item.texts.values())
        if premise not in solutions:
            opening, *clues = premise.split(". ")
            things = re.split(", | and ", opening.split(": ")[1])
            solutions[premise] = [order for order in permutations(things) if all(holds(c, order) for c in clues)]
        (order,) = solutions[premise]
        assert holds(hypothesis, order) == example.label
        assert hypothesis not in premise


def true_in(sentence, world, terms):
    quantifier, subject, negated, predicate = re.fullmatch(r"(All|No|Some) (.+) are (not )?(.+)", sentence).groups()
    facts = [kind[terms.index(predicate)] for kind in world if kind[terms.index(subject)]]
    return {"All": all(facts), "No": not any(facts), "Some": not all(facts) if negated else any(facts)}[quantifier]


def test_syllogism_labels_agree_with_trying_every_world_whether_or_not_terms_may_be_empty():
    kinds = list(product([False, True], repeat=3))
    worlds = [[kind for kind, there in zip(kinds, mask, strict=True) if there] for mask in product([0, 1], repeat=8)]
    inhabited = [world for world in worlds if all(any(kind[n] for kind in world) for n in range(3))]
    for example in [e for split in dataset("syllogisms").splits.values() for e in split]:
        *premises, conclusion = " ".join(example.item.texts.values()).rstrip(".").split(". ")
        terms = sorted({term for line in premises for term in re.split(" are (?:not )?", line.split(" ", 1)[1])})
        assert len(terms) == 3
        possible = worlds if example.label else inhabited
        follows = all(true_in(conclusion, w, terms) for w in possible if all(true_in(p, w, terms) for p in premises))
        assert follows == example.label


@pytest.mark.parametrize("name", ["ordering", "syllogisms"])
def test_no_surface_cue_gives_a_generated_label_away(name):
    data = dataset(name)
    dev, test = data.splits["dev"], data.splits["test"]
    labels = [example.label for example in test]
    cues = [[row.score for row in data.baselines() if row.baseline == "shallow"]]
    for text, lengths in [
        (lambda e: e.item.texts["hypothesis"], (1, 3)),
        (lambda e: " ".join(e.item.texts.values()), (1, 1)),
    ]:
        model = make_pipeline(CountVectorizer(ngram_range=lengths), LogisticRegression())
        cues.append(model.fit(map(text, dev), [e.label for e in dev]).decision_function(map(text, test)))
        cues.append([len(text(example)) for example in test])
    assert [roc_auc_score(labels, cue) for cue in cues] == pytest.approx([0.5] * len(cues), abs=0.04)


@pytest.mark.parametrize("name", ["fantasy", "copa-nl", "sick-nl-stress", "wikipedia", "aqua"])
def test_the_cached_items_of_a_pinned_task_are_those_of_its_files(real_data, monkeypatch, name):
    first = dataset(name)
    monkeypatch.setattr("harness.tasks.dataset.read_pools", None)
    again = dataset(name)
    assert repr(again.splits) == repr(first.splits) and again.fingerprint == first.fingerprint
    assert (again.filtered, again.not_sampled) == (first.filtered, first.not_sampled)
