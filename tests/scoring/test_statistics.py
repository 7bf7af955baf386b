import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as reference

from benchmarks import calibration, lopsided
from harness.kinds.metrics import METRICS, WithoutEachGroup, outcomes_by_seed, point_values
from harness.results.format import Prediction
from harness.scoring import selection
from harness.scoring.differences import Difference, difference, holm
from harness.scoring.intervals import Spread, estimate, interval
from harness.scoring.overlap import Overlap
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


def uneven_rows(rng):
    labels, scores = (rng.random(30) < 0.4).tolist(), rng.normal(size=30).round(1).tolist()
    predictions = rows(labels, [score >= 0 for score in scores], scores)
    return [replace(row, group=str(rng.integers(8))) for row in predictions]


LABEL_METRICS = [name for name in METRICS if name not in ("bits_saved", "perplexity", "bleu2")]


@pytest.mark.parametrize("seed", range(20))
def test_the_jackknife_equals_leaving_each_group_out(seed):
    predictions = uneven_rows(np.random.default_rng(seed))
    groups = sorted({row.group for row in predictions})
    rests = [outcomes_by_seed([row for row in predictions if row.group != group]) for group in groups]
    for name in LABEL_METRICS:
        expected = [point_values(METRICS[name], rest)[0, 0] for rest in rests]
        ours = point_values(METRICS[name], outcomes_by_seed(predictions), WithoutEachGroup())[0]
        assert ours == pytest.approx(expected), name


@pytest.mark.parametrize("seed", range(5))
def test_an_interval_does_not_depend_on_the_names_or_order_of_items_and_groups(seed):
    rng = np.random.default_rng(seed)
    predictions, names = uneven_rows(rng), rng.permutation(100)
    renamed = [replace(row, id=str(names[int(row.id)]), group=str(names[int(row.group)])) for row in predictions]
    for name in LABEL_METRICS:
        assert interval(found(name, renamed[::-1])) == pytest.approx(interval(found(name, predictions)), abs=1e-12)


def test_the_variance_of_auc_is_delongs():
    rng = np.random.default_rng(0)
    true, false = rng.normal(1, size=150), rng.normal(size=250)
    wins = true[:, None] > false
    expected = wins.mean(1).var(ddof=1) / 150 + wins.mean(0).var(ddof=1) / 250
    labels = [True] * 150 + [False] * 250
    influence = found("auc", rows(labels, labels, [*true, *false])).influence
    assert influence @ influence == pytest.approx(expected, rel=0.01)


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
    assert ours.interval == pytest.approx(expected.confidence_interval())
    assert (ours.spread.df, ours.p()) == pytest.approx((199, expected.pvalue))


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
    apart = Overlap({}, np.eye(2))
    assert Overall([quarter, perfect], [0.25, 0.5], apart).score[0] == pytest.approx(0.5)
    value, low, high = Overall([perfect, perfect], [0.25, 0.5], apart).score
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


def holds(false_differences, coverage, runs):
    return within(false_differences, 0, 0.05, runs) and within(1 - coverage, 0, 0.05, runs)


@pytest.mark.parametrize("runs", [150, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", lopsided.CASES)
def test_on_lopsided_data_equal_models_rarely_differ_and_intervals_hold(name, runs):
    assert holds(*lopsided.simulate(lopsided.CASES[name], runs), runs)


@pytest.mark.parametrize("shared", [0, 100, 200])
def test_the_overall_score_holds_when_tasks_share_items(shared):
    assert holds(*lopsided.shared_items(shared, 200), 200)


@pytest.mark.parametrize("seeds", [2, 3])
def test_real_seed_noise_gives_no_false_differences(real_data, seeds):
    cases = lopsided.bert_cases(real_data)
    assert holds(*lopsided.simulate(cases[f"BERT's seeds, Overall accuracy, {seeds} seeds"], 300), 300)


@pytest.mark.parametrize("name", [name for name in lopsided.ORDINARY if "2 and 2" not in name])
def test_a_real_drop_on_ordinary_data_is_detected(name):
    case, worse_by = lopsided.ORDINARY[name]
    assert lopsided.simulate(case, 100, worse_by)[0] >= 0.75


@pytest.mark.parametrize("metric", ["balanced_accuracy", "f1_macro"])
def test_one_rare_class_among_many_does_not_hide_a_large_drop(metric):
    assert lopsided.simulate(lopsided.Case(metric, [100] * 9 + [1]), 30, worse_by=1)[0] >= 0.8
