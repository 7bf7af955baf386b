import json
import shutil
import signal
from datetime import UTC, datetime
from pathlib import Path

import pytest

from benchmarks.synthetic import write_result
from tests import processes
from tests.toys import harness, predictions, submission, write_csv

RUNS = Path("runs")


@pytest.fixture(autouse=True)
def base(isolated):
    for task in ("one", "two"):
        write_result(RUNS, "base", task, 2.0, 400)


def new(*skills, **options):
    for task, skill in zip(("one", "two"), skills, strict=False):
        write_result(RUNS, "new", task, skill, **{"items": 400, "noise": "base"} | options)


def compare(*options, status=0):
    outcome = harness("compare", "runs/base", "runs/new", "--format", "json", *options, status=status)
    return {row["task"]: row for row in json.loads(outcome.stdout)["tasks"]}


def test_equal_results_pass_even_when_exact():
    new(2.0, 2.0)
    row = compare("--exact")["one"]
    assert (row["verdict"], row["changed"], row["difference"]["value"]) == ("no detectable change", 0, 0)
    assert row["detectable_drop"] > 0 and row["difference"]["high"] > 0


def test_a_significant_drop_fails_and_names_the_items_that_flipped():
    new(1.0, 3.0)
    rows = compare(status=1)
    assert [row["verdict"] for row in rows.values()] == ["drop", "gain"]
    right = [
        {r["id"] for r in predictions(f"runs/{side}/one") if r["prediction"] == r["label"]} for side in ("base", "new")
    ]
    assert set(rows["one"]["now_wrong"]) == right[0] - right[1] and rows["one"]["now_right"] == []
    assert "Failed" in harness("compare", "runs/base", "runs/new", status=1).stdout
    assert compare("--margin", 0.2)["one"]["verdict"] == "drop within the margin"
    compare("--margin", 0.05, status=1)


def test_named_tasks_are_compared_alone():
    new(2.0)
    assert list(compare("--task", "one")) == ["one"]
    assert compare("--task", "two", status=1)["two"]["verdict"] == "missing"
    assert 'use "one"' in harness("compare", "runs/base", "runs/new", "--task", "on", status=2).stderr


def test_noise_passes_unless_exact():
    new(2.0, 2.0, noise="other")
    assert all(row["changed"] > 20 for row in compare().values())
    assert compare("--exact", status=1)["one"]["verdict"] == "changed"


def test_a_missing_incomplete_or_stale_task_fails():
    new(2.0)
    assert compare(status=1)["two"]["verdict"] == "missing"
    write_result(RUNS, "new", "two", 2.0, 400, status="interrupted")
    assert compare(status=1)["two"]["verdict"] == "incomplete"
    new(2.0, 2.0)
    file = Path("runs/new/one/result.json")
    later = json.loads(file.read_text())
    later["submission"]["key"], later["date"] = "another model", datetime.now(UTC).isoformat()
    file.write_text(json.dumps(later))
    assert "earlier version" in compare(status=1)["two"]["reason"]


def test_a_method_without_scores_is_compared_on_balanced_accuracy():
    new(2.0, 2.0, scored=False)
    assert compare("--exact")["one"]["metric"] == "balanced_accuracy"


def test_other_fingerprints_exit_2_and_say_what_differs(tiny, claims):
    file = submission(tiny)
    harness("run", "--submission", file, "--out", "before")
    harness("run", "--submission", file, "--limit", 4)
    assert "NEW with --limit 4" in harness("compare", "before/mine", "runs/mine", status=2).stderr
    rows = [line.split(",") for line in Path("test.csv").read_text().splitlines()]
    rows[1][3] = "no"
    write_csv("test.csv", rows)
    harness("run", "--submission", file)
    assert "in: test labels;" in harness("compare", "before/mine", "runs/mine", status=2).stderr


def test_a_wrong_folder_or_margin_is_bad_input():
    assert "such as runs/base" in harness("compare", "runs/base", "runs", status=2).stderr
    assert "0.02" in harness("compare", "runs/base", "runs/base", "--margin", 2, status=2).stderr


def test_names_stay_text_in_markdown():
    shutil.copytree("runs/base", "runs/<b>[x](y)|@z")
    lines = harness("compare", "runs/base", "runs/<b>[x](y)|@z", "--format", "markdown").stdout.splitlines()
    assert lines[0].startswith(r"### Passed: \<b\>\[x\](y)\|\@z against base")
    assert [line.count("|") for line in lines[2:6]] == [8] * 4


def test_a_task_that_the_submission_dropped_is_not_passed_on_its_old_result(tiny, claims):
    shutil.copy("claims.yaml", "more.yaml")
    harness("run", "--submission", submission(tiny, tasks=["claims.yaml", "more.yaml"]))
    shutil.copytree("runs/mine", "before")
    harness("run", "--submission", "mine.yaml", "--task", "claims.yaml")
    harness("compare", "before", "runs/mine")
    harness("run", "--submission", submission(tiny))
    assert "more (missing)" in harness("compare", "before", "runs/mine", status=1).stdout


def test_a_submission_that_a_killed_run_never_reached_is_not_passed(tiny, claims):
    harness("run", "--submission", submission(tiny))
    shutil.copytree("runs/mine", "before")
    first = submission(tiny, "similarity", "first")
    processes.finish("run", "--submission", first, "--submission", "mine.yaml", stop=("predict", 1, signal.SIGKILL))
    assert "unfinished" in harness("compare", "before", "runs/mine", status=1).stdout


def test_another_metric_can_be_tested():
    new(1.0, 2.0)
    assert compare("--metric", "accuracy", status=1)["one"]["metric"] == "accuracy"
    assert 'use "f1"' in harness("compare", "runs/base", "runs/new", "--metric", "F1", status=2).stderr


def test_a_drop_on_one_group_is_not_passed():
    write_result(RUNS, "good", "one", 50.0, 2)
    write_result(RUNS, "bad", "one", -50.0, 2)
    assert "`fields.group`" in harness("compare", "runs/good", "runs/bad", status=2).stdout
    assert "too few" in harness("compare", "runs/good", "runs/good").stdout
