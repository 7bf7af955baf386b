"""Verdicts on lopsided data, as the gate, Python and the pages give them."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import harness as api
from benchmarks.synthetic import write_predictions, write_result
from harness.results.format import RANDOM, Prediction, Reading
from tests.toys import harness

RUNS = Path("runs")
UNTESTABLE = "can't be tested"


def answers(*accuracies, items=400, group=str, label=lambda n: n % 2 == 0, order=0):
    """For each seed, predictions with exactly that accuracy. Those of one `order` go wrong on the same items first."""
    places = np.random.default_rng(order).permutation(items)
    return [
        Prediction(f"{n:04}", group(n), seed, label(n), said := label(n) == bool(places[n] < share * items), said - 0.5)
        for seed, share in enumerate(accuracies)
        for n in range(items)
    ]


def store(name, rows, task="one", **options):
    write_predictions(RUNS, name, task, rows, **{"primary": "accuracy"} | options)


def compare(*options, status):
    outcome = harness("compare", "runs/base", "runs/new", "--format", "json", *options, status=status)
    return {row["task"]: row for row in json.loads(outcome.stdout)["tasks"]}


def table(name):
    harness("leaderboard", "--results", RUNS, "--out", "site")
    return {row["Submission"]: row for row in json.loads(Path(f"site/_pages/{name}.json").read_text())}


LOPSIDED = {
    "NEW's seeds": ("seeds", (0.9, 0.9), (0.5, 0.65), {}, "accuracy"),
    "BASE's seeds": ("seeds", (0.95, 0.7), (0.5, 0.5), {}, "accuracy"),
    "two groups": ("groups", (0.93,), (0.51,), {"group": lambda n: str(n // 200)}, "accuracy"),
    "a giant group": ("groups", (0.93,), (0.51,), {"group": lambda n: str(max(n, 340))}, "auc"),
    "six items": ("groups", (0.8,), (0.3,), {"items": 6}, "accuracy"),
    "one true item": ("rare class", (1,), (0.6,), {"label": lambda n: n == 7}, "auc"),
    "two true items": ("rare class", (1,), (0.6,), {"label": lambda n: n < 2}, "balanced_accuracy"),
}


@pytest.mark.parametrize("case", LOPSIDED)
def test_what_cant_be_tested_is_not_passed_or_ranked_apart_and_names_its_cause(case):
    cause, before, after, shape, metric = LOPSIDED[case]
    store("base", answers(*before, **shape), primary=metric)
    store("new", answers(*after, **shape), primary=metric)
    row = compare(status=2)["one"]
    assert (row["verdict"], row["cause"]) == (UNTESTABLE, cause) and cause in row["reason"]
    for format_ in ("table", "markdown"):
        shown = harness("compare", "runs/base", "runs/new", "--format", format_, status=2).stdout
        assert f"{UNTESTABLE} ({cause})" in shown and "Passed" not in shown
    comparison = api.compare("runs/base", "runs/new")
    assert not comparison.passed and comparison.tasks[0].cause == cause
    board = table("index.board.toy")
    assert board["base"]["Rank"] == board["new"]["Rank"] == 1 and f"above ({cause})" in str(board["new"])
    pairs = table(f"task.one.pairs.{metric.replace('_', '-')}")
    assert pairs["base"]["new note"] == pairs["new"]["base note"] == f"{UNTESTABLE} ({cause})"
    harness("compare", "runs/base", "runs/base")


def test_other_tasks_keep_their_verdicts_and_a_real_failure_comes_first():
    store("base", answers(0.9, 0.9))
    store("new", answers(0.5, 0.65))
    store("base", answers(0.7), "two")
    store("new", answers(0.9), "two")
    assert [row["verdict"] for row in compare(status=2).values()] == [UNTESTABLE, "gain"]
    store("new", answers(0.5), "two")
    assert [row["verdict"] for row in compare(status=1).values()] == [UNTESTABLE, "drop"]


def test_a_margin_does_not_pass_a_larger_drop_that_cant_be_tested():
    store("base", answers(0.9, 0.9))
    store("new", answers(0.5, 0.65))
    assert compare("--margin", 0.1, status=2)["one"]["cause"] == "seeds"


@pytest.mark.parametrize(("before", "after"), [((0.8,), (0.79,)), ((0.51,), (0.5,)), ((0.5, 0.65), (0.9, 0.9))])
def test_a_small_fall_a_base_at_chance_and_a_higher_score_pass(before, after):
    store("base", answers(*before))
    store("new", answers(*after, order=1))
    assert compare(status=0)["one"]["verdict"] == "no detectable change"


def test_scores_that_differ_throughout_show_their_noise_although_the_answers_are_the_same():
    rng = np.random.default_rng(0)
    for name, skill in [("base", 1.2), ("new", 1.0)]:
        rows = answers(1.0, group=lambda n: str(n // 20))
        scores = 10 + rng.normal(size=400) + [skill * row.label for row in rows]
        store(name, [replace(row, prediction=True, score=scores[int(row.id)]) for row in rows], primary="auc")
    row = compare(status=0)["one"]
    assert row["difference"]["value"] < 0 and row["detectable_drop"] < 0.15


@pytest.mark.parametrize("seed", range(20))
def test_a_fall_to_chance_never_passes(seed):
    rng = np.random.default_rng(seed)
    groups = rng.choice(count := rng.choice([2, 3, 5, 12, 200]), 200, p=rng.dirichlet(np.full(count, 0.5)))
    true = rng.choice([2, 5, 20, 100])
    shape = {"items": 200, "group": lambda n: str(groups[n]), "label": lambda n: bool(n < true)}
    store("base", answers(*rng.uniform(0.8, 1, rng.integers(1, 4)), **shape))
    store("new", answers(*rng.uniform(0.3, 0.55, rng.integers(1, 4)), order=1, **shape))
    for metric in ("accuracy", "auc", "balanced_accuracy", "f1"):
        comparison = api.compare("runs/base", "runs/new", metric=metric)
        row = comparison.tasks[0]
        assert not comparison.passed or row.new.value >= row.base.value or row.base.value <= 0.5, metric


def test_exact_compares_answers_whatever_the_seeds_are():
    store("base", answers(0.8))
    store("new", answers(0.8, 0.8, 0.8))
    assert compare("--exact", status=0)["one"]["changed"] == 0
    store("new", [replace(row, seed=row.seed + 5) for row in answers(0.8, 0.8)])
    assert compare("--exact", status=0)["one"]["changed"] == 0
    store("new", answers(0.8, 0.8, 0.81))
    assert compare("--exact", status=1)["one"]["reason"] == "4 predictions differ"
    store("base", answers(0.81, 0.8, 0.8))
    assert compare("--exact", status=1)["one"]["changed"] == 8


SHARING = {
    "ids and groups": lambda row, task: row,
    "ids": lambda row, task: replace(row, group=task + row.group),
    "groups": lambda row, task: replace(row, id=task + row.id),
}


@pytest.mark.parametrize("shared", SHARING)
def test_copies_of_a_task_make_the_overall_interval_no_narrower(shared):
    rows = answers(0.75, group=lambda n: str(n // 2))
    for task in ("one", "two", "three"):
        own = [SHARING[shared](row, task) for row in rows]
        store("mine", own, task, baselines=[replace(row, baseline="shallow") for row in own])
    for name in ("mine", "Shallow"):
        row = table("index.board.toy")[name]
        for end in ("low", "high"):
            assert row[f"Overall (chance is 0) {end}"] == pytest.approx(2 * row[f"one (Accuracy) {end}"] - 1, abs=1e-4)


def test_unrelated_tasks_with_equal_ids_still_average_out():
    for task in ("one", "two", "three"):
        write_result(RUNS, "mine", task, 1.0, 1000)
    row = table("index.board.toy")["mine"]
    overall, one = (row[f"{name} high"] - row[f"{name} low"] for name in ("Overall (chance is 0)", "one (AUC)"))
    assert overall / (2 * one) == pytest.approx(3**-0.5, abs=0.05)


def with_values(metric, shift):
    values = np.random.default_rng(0).uniform(0.1, 0.3, 400)
    return [
        replace(row, score=None, values={"acc": float(row.prediction), metric: values[n] + shift * (n < 100)})
        for n, row in enumerate(answers(0.8, label=lambda n: True))
    ]


def with_bits(shift):
    bits = np.random.default_rng(0).uniform(20, 30, 400)
    return [
        Prediction(
            f"{n:04}",
            str(n),
            0,
            "yes",
            None,
            source="layer 1",
            readings={"layer 1": Reading(bits[n] + 10 * shift * (n < 100), 10), RANDOM: Reading(60, 10)},
        )
        for n in range(400)
    ]


LM_EVAL = {"kind": "lm-eval", "primary": "acc"}
LOWER_IS_BETTER = {
    "cost": (lambda shift: with_values("cost", shift), LM_EVAL | {"higher_is_better": {"cost": False}}),
    "brier_score": (lambda shift: with_values("brier_score", shift), LM_EVAL),
    "perplexity": (with_bits, {"kind": "explanation", "primary": "bits_saved", "chance": 0.0}),
}


@pytest.mark.parametrize("metric", LOWER_IS_BETTER)
def test_where_lower_is_better_a_rise_is_a_drop(metric):
    rows, options = LOWER_IS_BETTER[metric]
    store("base", rows(0), **options)
    store("new", rows(0.5), **options)
    row = compare("--metric", metric, status=1)["one"]
    assert row["verdict"] == "drop" and row["lower_is_better"]
    assert 0 < row["difference"]["low"] < row["difference"]["value"] > row["detectable_drop"] > 0
    assert (row["now_right"], row["now_wrong"]) == ([], [f"{n:04}" for n in range(100)])
    assert compare("--metric", metric, "--margin", 0.9, status=0)["one"]["verdict"] == "drop within the margin"
    back = api.compare("runs/new", "runs/base", metric=metric).tasks[0]
    assert (back.verdict, back.now_right) == ("gain", row["now_wrong"])
    assert any("(lower is better)" in heading for heading in table("task.one.metrics")["base"])


def test_a_metric_of_unknown_direction_is_not_guessed_at():
    store("base", with_values("cost", 0), **LM_EVAL)
    store("new", with_values("cost", 0.5), **LM_EVAL)
    assert "run NEW again" in harness("compare", "runs/base", "runs/new", "--metric", "cost", status=2).stderr
    store("new", with_values("cost", 0.5), higher_is_better={"cost": False}, **LM_EVAL)
    assert compare("--metric", "cost", status=1)["one"]["verdict"] == "drop"


def test_a_slice_with_one_true_item_or_one_group_has_a_wide_interval():
    rows = answers(1.0, group=lambda n: str(max(n, 99)), label=lambda n: n < 50 or n == 100)
    store(
        "mine", [replace(row, slices={"part": "group" if row.group == "99" else "rare"}) for row in rows], primary="auc"
    )
    slices = table("task.one.slice.part")["mine"]
    assert slices["group (100 items) low"] < 0.1 and slices["rare (300 items) low"] < 0.1


@pytest.mark.parametrize(("is_one_of_many", "is_drop"), [(False, True), (True, False)])
def test_a_lone_seed_is_taken_to_vary_as_the_other_sides_do(is_one_of_many, is_drop):
    store("base", answers(0.88, 0.9, 0.92, items=4000))
    store("new", answers(0.83, items=4000), one_sample=is_one_of_many)
    assert (compare(status=int(is_drop))["one"]["verdict"] == "drop") == is_drop
    assert (table("index.board.toy")["new"]["Rank"] == 2) == is_drop
