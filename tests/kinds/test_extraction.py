"""Extracting a completion's answer from a reply, and scoring it."""

import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers.data.metrics import squad_metrics

from harness.kinds import squad
from harness.kinds.extraction import extract, grade


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("\n Paris \r\nQuestion: Why?", "Paris"),
        ("Lyon, perhaps.</think>\n\nParis", "Paris"),
        ("**Answer:**\nParis", "Paris"),
        ("Het antwoord is Parijs.", "Parijs."),
        ("Let me see.\n<answer>\nParis\n</answer>", "Paris"),
        (r"It is $\boxed{\text{Paris}}$.", "Paris"),
        ("Answers vary", "Answers vary"),
        ("<think>Paris", None),
        (" \n", None),
    ],
)
def test_first_line(reply, expected):
    assert extract(reply, "first-line") == expected


@pytest.mark.parametrize(
    ("language", "reply", "expected"),
    [
        ("en", "9 * 2 = **$18.00**.", "18"),
        ("en", "It is 1,450,000, I think", "1450000"),
        ("en", r"\$1{,}200", "1200"),
        ("en", "1\u202f200", "1200"),
        ("en", "1,2,3", "3"),
        ("en", "a loss: -$5", "-5"),
        ("en", "−0.50", "-0.5"),
        ("en", "-0", "0"),
        ("en", "pages 10-15", "15"),
        ("en", "about .5", "0.5"),
        ("en", "so...5", "5"),
        ("en", "3/4", "0.75"),
        ("en", r"\boxed{\frac{3}{4}}", "0.75"),
        ("en", r"\boxed{18} in 7 days", "18"),
        ("en", "40 m^2, or 40 m² of H2O", "40"),
        ("en", "答案是\uff11\uff12。", "12"),
        ("en", "<think>12</think>I don't know.", None),
        ("nl", "Het kost € 1.250,50.", "1250.5"),
        ("nl", "0.125", "0.125"),
        ("nl", "3,5", "3.5"),
    ],
)
def test_last_number(language, reply, expected):
    assert extract(reply, "last-number", language) == expected


@given(st.integers(-(10**12), 10**12), st.sampled_from(["{}", "{:,}", "{:,}.00"]))
def test_a_number_is_right_however_it_is_written(number, form):
    extracted = extract(f"2 steps give {form.format(number)}.", "last-number")
    assert grade(extracted, [f"#### {number}"], "last-number") == (1, 1)


@pytest.mark.parametrize("reply", ["-15", "1.5", "150", "none"])
def test_signs_and_decimal_points_count(reply):
    assert grade(extract(reply, "last-number"), ["15"], "last-number") == (0, 0)


@pytest.mark.parametrize(
    ("pattern", "expected"), [(r"#### (\d+)", "7"), (r"\d+", "3"), (r"x(\d)|# (\d)", "7"), ("y", None), ("y?", None)]
)
def test_a_pattern_gives_its_first_match(pattern, expected):
    assert extract("<think>#### 1</think>3 + 4\n#### 7\n#### 8", pattern) == expected


def test_the_best_of_several_answers_counts():
    assert grade("The Cafe\u0301.", ["a bar", "café"], "first-line") == (1, 1)
    assert grade("red wine", ["wine", "beer"], "first-line") == (0, pytest.approx(2 / 3))
    assert grade(None, ["the"], "first-line") == (0, 0)


TEXTS = st.lists(st.sampled_from(["The", "a", "an", "cat", "Cat's", "é", "1.5", "-", "’", " ", " ", "\n"])).map("".join)


@given(TEXTS, st.lists(TEXTS, min_size=1, max_size=3))
def test_scores_are_those_of_squad(prediction, answers):
    assert squad.exact_match(prediction, answers) == max(squad_metrics.compute_exact(a, prediction) for a in answers)
    assert squad.f1(prediction, answers) == pytest.approx(max(squad_metrics.compute_f1(a, prediction) for a in answers))


def test_last_number_marks_gsm8k_as_its_makers_did(real_data):
    right = Counter()
    for line in (real_data / "gsm8k" / "example_model_solutions.jsonl").read_text(encoding="utf-8").splitlines():
        row = json.loads(line)
        for model in row.keys() - {"question", "ground_truth"}:
            score, _ = grade(extract(row[model]["solution"], "last-number"), [row["ground_truth"]], "last-number")
            assert score == row[model]["is_correct"]
            right[model] += score
    assert right == {"6b_finetuning": 286, "6b_verification": 515, "175b_finetuning": 458, "175b_verification": 742}
