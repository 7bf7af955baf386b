"""Where lower is better: the gate, ranks, the overall score and intervals, on made-up predictions."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

from benchmarks.synthetic import write_predictions
from harness.kinds.likelihoods import BITS_PER_BYTE, PERPLEXITY
from harness.kinds.metrics import outcomes_by_seed
from harness.results.format import Prediction
from harness.scoring.differences import difference
from harness.scoring.intervals import estimate
from harness.scoring.summary import as_metric
from tests.toys import harness

SIZES = np.random.default_rng(0).integers(300, 1500, 30).tolist()


def rows_of(bits, sizes=SIZES):
    return [
        Prediction(f"{n}", f"{n}", 0, True, None, logprob=-own * size * math.log(2), bytes=size, values={"words": 99})
        for n, (own, size) in enumerate(zip(bits, sizes, strict=True))
    ]


def write_model(name, shift, seed, task="prose", noise=0.02):
    bits = np.random.default_rng(len(task)).normal(1.1, 0.15, 30) + np.random.default_rng(seed).normal(shift, noise, 30)
    write_predictions(Path("runs"), name, task, rows_of(bits), [], "board", kind="text", primary="bits_per_byte")


def verdict(base, new, *options, status):
    outcome = harness("compare", f"runs/{base}", f"runs/{new}", "--format", "json", *options, status=status)
    return json.loads(outcome.stdout)["tasks"][0]


@pytest.mark.parametrize("metric", ["bits_per_byte", "word_perplexity"])
def test_the_gate_sees_a_small_rise_as_a_drop(metric):
    write_model("base", 0, 1)
    write_model("worse", 0.03, 2)
    found = verdict("base", "worse", "--metric", metric, status=1)
    assert found["verdict"] == "drop" and found["difference"]["low"] > 0
    assert len(found["now_wrong"]) > len(found["now_right"]) and found["is_graded"]
    assert verdict("worse", "base", "--metric", metric, status=0)["verdict"] == "gain"


def test_a_machines_noise_is_no_change_and_anything_more_is():
    for name, shift in [("base", 0), ("elsewhere", 1e-6), ("better", -1e-3)]:
        write_model(name, shift, 0, noise=0)
    assert verdict("base", "elsewhere", "--exact", status=0)["verdict"] == "no detectable change"
    assert verdict("base", "better", "--exact", status=1)["changed"] == 30


def test_the_fewest_bits_rank_first_on_the_task_and_overall():
    for seed, (name, shift) in enumerate([("middle", 0), ("worst", 8), ("best", -0.1)]):
        for task in ("prose", "poetry"):
            write_model(name, shift, seed, task)
    harness("leaderboard", "--results", "runs", "--out", "site")
    *models, chance = json.loads(Path("site/_pages/index.board.board.json").read_text())
    assert [(row["Submission"], row["Rank"]) for row in models] == [("best", 1), ("middle", 2), ("worst", 3)]
    overall = "Overall (chance is 0)"
    for row in [*models, chance]:
        bits = [value for name, value in row.items() if name.endswith("lower is better)")]
        assert row[overall] == pytest.approx(1 - sum(bits) / 16, abs=1e-4) and len(bits) == 2
    for row in models:
        assert row[f"{overall} low"] < row[overall] < row[f"{overall} high"]
        assert ("not above chance" in row.values()) == (row["Submission"] == "worst")
    best = json.loads(Path("site/_pages/task.prose.pairs.bits-per-byte.json").read_text())[0]
    assert best["middle"] == pytest.approx(-0.1, abs=0.02) and best["middle note"] == "better"


def test_intervals_hold_and_equal_models_rarely_differ_on_texts_of_unequal_length():
    random, covered, alarms = np.random.default_rng(0), 0, 0
    for _ in range(300):
        sizes, shared = random.lognormal(6, 0.8, 40).astype(int).tolist(), random.normal(1.1, 0.15, 40)
        first, second = (
            estimate(BITS_PER_BYTE, outcomes_by_seed(rows_of(shared + random.normal(0, 0.02, 40), sizes)))
            for _ in range(2)
        )
        covered += as_metric(first).low <= 1.1 <= as_metric(first).high
        alarms += difference(first, second).p() < 0.05
    assert 0.92 <= covered / 300 <= 0.99 and alarms / 300 <= 0.08


def test_a_perplexitys_interval_is_positive_and_a_huge_one_is_undefined():
    wide, huge = (
        as_metric(estimate(PERPLEXITY, outcomes_by_seed(rows_of(b, [5] * 4)))) for b in ([1, 2, 5, 9], [999] * 4)
    )
    assert 0 < wide.low < wide.value < wide.high and huge.value is None


def test_the_interval_of_a_large_change_in_perplexity_is_that_of_a_bootstrap():
    rng = np.random.default_rng(0)
    base = rng.normal(1.1, 0.15, 30)
    worse = base + rng.normal(0.5, 0.02, 30)
    for name, bits in [("base", base), ("worse", worse)]:
        rows = rows_of(bits, [500] * 30)
        write_predictions(Path("runs"), name, "prose", rows, [], "board", kind="text", primary="bits_per_byte")
    draws = rng.integers(30, size=(4000, 30))
    gaps = 2 ** (worse[draws].mean(1) * 500 / 99) - 2 ** (base[draws].mean(1) * 500 / 99)
    found = verdict("base", "worse", "--metric", "word_perplexity", status=1)["difference"]
    assert [found["low"], found["high"]] == pytest.approx(np.quantile(gaps, [0.025, 0.975]), rel=0.03)
