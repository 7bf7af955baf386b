import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as reference

from benchmarks import calibration
from harness.results.format import Prediction
from harness.scoring import selection
from harness.scoring.bootstrap import Difference, Spread, difference, estimate, holm, interval, point_values
from harness.scoring.metrics import METRICS, outcomes_by_seed
from harness.scoring.ranking import Overall, rank_together
from harness.scoring.summary import _pearson_p


def rows(labels, predictions, scores=None, size=1, seed=0):
    scores = [None] * len(labels) if scores is None else scores
    return [
        Prediction(f"{n:04}", f"{n // size:04}", seed, label, prediction, score)
        for n, (label, prediction, score) in enumerate(zip(labels, predictions, scores, strict=True))
    ]


def found(metric, predictions):
    return estimate(METRICS[metric], outcomes_by_seed(predictions))


@given(st.integers(0, 10**6))
def test_verification_metrics_equal_scikit_learns_under_any_weights_with_ties(seed):
    rng = np.random.default_rng(seed)
    labels, scores = [True, False, *(rng.random(28) < 0.4).tolist()], rng.normal(size=30).round(1).tolist()
    said, weights = [score >= 0 for score in scores], np.array([1, *rng.integers(0, 4, 9)], float)
    each, outcomes = np.repeat(weights, 3), outcomes_by_seed(rows(labels, said, scores, size=3))
    expected = {
        "auc": reference.roc_auc_score(labels, scores, sample_weight=each),
        "accuracy": reference.accuracy_score(labels, said, sample_weight=each),
        "balanced_accuracy": reference.balanced_accuracy_score(labels, said, sample_weight=each),
        **{
            name: getattr(reference, f"{name}_score")(labels, said, sample_weight=each, zero_division=0)
            for name in ("precision", "recall", "f1")
        },
        "pearson_r": stats.pearsonr(*(np.repeat(x, each.astype(int)).astype(float) for x in (scores, labels)))[0],
    }
    assert {name: point_values(METRICS[name], outcomes, weights[None])[0, 0] for name in expected} == pytest.approx(
        expected
    )


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("abcd")), min_size=1, max_size=30))
def test_classification_metrics_equal_scikit_learns(pairs):
    labels, said = zip(*pairs, strict=True)
    for average in ("macro", "weighted"):
        ours = [
            point_values(METRICS[f"{m}_{average}"], outcomes_by_seed(rows(labels, said)))[0, 0]
            for m in ("precision", "recall", "f1")
        ]
        assert ours == pytest.approx(
            reference.precision_recall_fscore_support(labels, said, average=average, zero_division=0)[:3]
        )


def test_pearsons_p_equals_scipys():
    expected = stats.pearsonr(*np.random.default_rng(0).normal(size=(2, 40)))
    assert _pearson_p(expected.statistic, 40) == pytest.approx(expected.pvalue)


def test_a_non_answer_is_wrong_and_a_pair_needs_both_members():
    predictions = rows([True, False, True, False], [True, False, True, None], size=2)
    assert [found(m, predictions).value for m in ("accuracy", "balanced_accuracy", "group_accuracy")] == [
        0.75,
        0.75,
        0.5,
    ]


@given(st.integers(1, 60), st.booleans())
def test_an_interval_never_has_zero_width(count, right):
    low, high = interval(found("accuracy", rows([True] * count, [right] * count)))
    assert 0 <= low <= right <= high <= 1 and high - low > 0.05


def test_on_independent_items_the_interval_is_wilsons_and_copies_add_nothing():
    said = [n < 280 for n in range(400)]
    expected = stats.binomtest(280, 400).proportion_ci(method="wilson")
    assert interval(found("accuracy", rows([True] * 400, said))) == pytest.approx(expected, abs=0.003)
    copies = rows([True] * 2000, np.repeat(said, 5).tolist(), size=5)
    assert interval(found("accuracy", copies)) == pytest.approx(expected, abs=0.003)


def test_a_paired_difference_agrees_with_a_paired_t_test_on_groups():
    rng = np.random.default_rng(0)
    first = rng.random(600) < 0.7
    second = first ^ (rng.random(600) < 0.1)
    ours = difference(*(found("accuracy", rows([True] * 600, said.tolist(), size=3)) for said in (first, second)))
    expected = stats.ttest_rel(first.reshape(-1, 3).mean(1), second.reshape(-1, 3).mean(1))
    assert ours.interval == pytest.approx(expected.confidence_interval(), abs=0.002)
    assert ours.spread.df == pytest.approx(199) and math.log(ours.p()) == pytest.approx(
        math.log(expected.pvalue), rel=0.15
    )


def test_seeds_that_disagree_widen_the_interval():
    def width(*shares):
        seeds = [
            rows([True] * 500, [n < share * 500 for n in range(500)], seed=seed) for seed, share in enumerate(shares)
        ]
        return np.ptp(interval(found("accuracy", [row for seed in seeds for row in seed])))

    assert width(0.7, 0.7, 0.7) == pytest.approx(width(0.7)) and width(0.6, 0.7, 0.8) > 3 * width(0.7)


def test_holm_on_a_worked_example():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.6]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.6])


def test_a_rank_is_one_plus_the_rows_that_are_better_after_correcting_over_the_whole_board():
    def gap(value):
        return Difference(value, Spread(1, 1000))

    column = {("a", "b"): gap(1), ("a", "c"): gap(2.7), ("c", "b"): gap(-1.7)}
    assert rank_together({"one": column})["one"].ranks("abc") == {"a": 1, "b": 1, "c": 2}
    crowd = {task: dict.fromkeys(column, gap(0)) for task in "wxyz"}
    assert rank_together({"one": column} | crowd)["one"].ranks("abc") == {"a": 1, "b": 1, "c": 1}


def test_the_overall_score_is_zero_at_chance_and_one_when_perfect():
    quarter, perfect = (found("accuracy", rows([True] * 100, [n < right for n in range(100)])) for right in (25, 100))
    assert Overall([quarter, perfect], [0.25, 0.5]).score[0] == pytest.approx(0.5)
    value, low, high = Overall([perfect, perfect], [0.25, 0.5]).score
    assert low < value == high == 1


@given(st.lists(st.tuples(st.booleans(), st.integers(-5, 5)), min_size=1, max_size=20))
def test_no_threshold_beats_the_chosen_one_on_dev(pairs):
    labels, scores = zip(*pairs, strict=True)

    def right(threshold):
        return sum((score >= threshold) == label for label, score in pairs)

    assert right(selection.best_threshold(rows(labels, labels, scores))) == max(map(right, range(-5, 7)))


def within(share, low, high, runs):
    """Whether a simulated share is in its range, allowing three standard errors of the simulation."""
    error = 3 * math.sqrt(high * (1 - high) / runs)
    return low - error <= share <= high + error


SIZES = [
    ("fantasy", 1000),
    *(pytest.param(task, 600, marks=pytest.mark.slow) for task in ("snli", "com2sense", "deduction")),
]


@pytest.mark.parametrize("metric", ["auc", "accuracy"])
@pytest.mark.parametrize(("task", "runs"), SIZES)
def test_intervals_cover_the_truth_and_the_gate_catches_its_detectable_drop(task, runs, metric):
    assert within(calibration.coverage(task, metric, runs), 0.93, 0.97, runs)
    assert within(calibration.gate_power(task, metric, runs // 2)[1], 0.78, 0.82, runs // 2)


@pytest.mark.parametrize("metric", ["auc", "accuracy"])
def test_the_drop_stated_for_identical_results_is_caught_when_whole_groups_go_wrong(metric):
    assert calibration.collapse_power("deduction", metric, 40)[1] >= 0.8


def test_intervals_cover_a_recipes_true_score_with_three_seeds():
    assert within(calibration.coverage("fantasy", "auc", 500, seeds=3), 0.93, 0.97, 500)


@pytest.mark.parametrize(
    ("tasks", "runs"), [(["fantasy"], 400), pytest.param(list(calibration.SHAPES), 200, marks=pytest.mark.slow)]
)
def test_a_board_of_equal_models_rarely_shows_a_difference(tasks, runs):
    assert within(calibration.false_ranks(tasks, 5, runs), 0, 0.05, runs)
