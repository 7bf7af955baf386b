"""An output folder that many runs share: displaced results, damaged ones, and readers that go away."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.synthetic import write_result
from harness.api import load_results
from harness.results.store import read_record, write_record
from harness.scoring.summary import summarise
from tests.backends.test_api import api, well
from tests.servers import serving
from tests.toys import harness, result, snapshot, submission, write

pytestmark = pytest.mark.usefixtures("claims")


@pytest.fixture
def server():
    with serving(well) as served:
        yield served


def run(server, model, *options, status=0, **more):
    file = submission(api(server, name=model), "similarity", **more)
    return harness("run", "--submission", file, *options, status=status)


def models(folder="runs"):
    found = [json.loads(file.read_text()) for file in Path(folder).rglob("result.json")]
    return sorted(each["model"]["name"] for each in found if each["status"] == "complete")


def test_no_run_deletes_another_models_result_and_equal_ones_dont_pile_up(server):
    assert "displaced" not in run(server, "a").stderr
    first = snapshot("runs/mine/claims")
    assert "it is now in runs/mine/claims/previous" in run(server, "b").stderr
    assert "displaced" not in run(server, "b").stderr
    assert snapshot("runs/mine/claims/previous") == first and models() == ["a", "b"]
    run(server, "c")
    (earlier,) = Path("runs/mine/claims/earlier").iterdir()
    assert snapshot(earlier) == first and result("runs/mine/claims/previous")["model"]["name"] == "b"
    assert set(load_results("runs").status) == set(load_results(earlier).status) == {"complete"}
    run(server, "a")
    harness("compare", "runs/mine", "runs/mine/claims", "--exact")
    assert models() == ["a", "b", "c"]


def test_a_result_with_the_same_answers_and_another_score_is_kept():
    folder = Path("runs/mine/one")
    write_result(Path("runs"), "mine", "one", 1.0)
    first = read_record(folder)
    halved = [replace(row, score=row.score / 2 if row.label else row.score) for row in first.predictions]
    write_record(folder, summarise(replace(first, predictions=halved)))
    assert read_record(folder).result.metrics["auc"] != first.result.metrics["auc"]
    assert read_record(folder / "previous").result == first.result


def test_two_files_of_one_name_can_both_be_had(server):
    for folder in ("one", "two"):
        file = submission(api(server, name=folder), "answer", f"{folder}/config", tasks=["../claims.yaml"])
        said = harness("run", "--submission", file).stderr
    assert "another model" in said
    place = said.partition("it is now in ")[2].splitlines()[0]
    assert (result(place)["model"]["name"], result("runs/config/claims")["model"]["name"]) == ("one", "two")
    harness("compare", place, "runs/config")
    assert set(load_results(place).task) == {"claims"}


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from(["whole", "whole", "trial", "failed"])), max_size=7))
def test_after_any_runs_each_complete_result_is_there_once(runs):
    with tempfile.TemporaryDirectory(dir=".") as out:
        folder, expected, wholes = Path(out, "mine/toy"), set(), []
        for number, (model, how) in enumerate(runs):
            options = {"items": 4, "limit": 4} if how == "trial" else {"items": 8}
            source = Path("made", how, model, "toy")
            record = read_record(
                source if source.exists() else write_result(source.parents[1], model, "toy", 1, **options)
            )
            record.result.date = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(number)
            for status in ("unfinished", "failed" if how == "failed" else "complete"):
                record.result.status = status
                write_record(folder, record)
            if how != "failed":
                expected.add((model, record.result.n))
            found = [read_record(file.parent).result for file in folder.rglob("result.json")]
            assert sorted((r.submission.name, r.n) for r in found if r.status == "complete") == sorted(expected)
            if others := [name for name in wholes if how != "whole" or name != model]:
                assert result(folder / "previous")["submission"]["name"] == others[-1]
            if how == "whole":
                wholes.append(model)


def test_a_result_of_a_newer_harness_is_kept(server):
    run(server, "a")
    run(server, "b")
    newer = json.dumps(result() | {"schema_version": 99})
    write("runs/mine/claims/result.json", newer)
    run(server, "c")
    run(server, "d")
    assert newer.encode() in snapshot("runs").values() and models() == ["a", "b", "c", "d"]


def test_the_overall_best_of_a_dropped_task_is_kept_by_run_and_publish(server):
    tasks = ["claims.yaml", *(shutil.copy("claims.yaml", name) for name in ("more.yaml", "most.yaml"))]
    options = [word for task in tasks for word in ("--task", task)]
    for own in (tasks, tasks[:2]):
        run(server, "a", tasks=own, overall_best=True)
        harness("publish", "runs/mine", *options)
    for folder in ("runs", "leaderboard/results"):
        dropped = Path(folder, "mine/_overall-best/most")
        assert models(dropped) == ["a"] and not (dropped / "result.json").exists()
    assert set(load_results("runs/mine").task) == {"claims", "more", "most"}


def without_last_line(file):
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:-1]))


DAMAGE = {
    "cut off": lambda file: file.write_bytes(file.read_bytes()[:-9]),
    "a line short": without_last_line,
    "not text": lambda file: file.write_bytes(b"\xff\x00" * 9),
    "a folder": lambda file: (file.unlink(), file.mkdir()),
    "newer": lambda file: file.write_text('{"schema_version": 99}'),
}


@pytest.mark.parametrize("name", ["result.json", "predictions.jsonl", "dev.jsonl", "baselines.jsonl"])
def test_a_damaged_result_spoils_no_other_run_and_is_named(server, name):
    run(server, "a")
    places = dict(
        zip(["other/claims", "mine/more", "mine/_overall-best/claims", "x/y", "x/z"], DAMAGE.values(), strict=True)
    )
    for place, damage in places.items():
        shutil.copytree("runs/mine/claims", f"runs/{place}")
        write(
            f"runs/{place}/result.json", json.dumps(result() | {"task": result()["task"] | {"name": Path(place).name}})
        )
        damage(Path("runs", place, name))
    said = run(server, "a", "--out", Path("runs").absolute()).stderr
    page = Path("runs/index.html").read_text()
    assert all(f"<li>{place}" in page and place in said for place in places) and str(Path.cwd()) not in page
    assert Path("runs/_pages/items.mine.claims.html").exists()
    harness("leaderboard", "--results", "runs", "--out", "site", status=2)


def test_a_result_whose_groups_were_changed_is_not_ranked(server):
    run(server, "a", name="other")
    file = Path("runs/other/claims/predictions.jsonl")
    file.write_text(file.read_text().replace('"group":"', '"group":"x', 1))
    run(server, "a")
    assert "unranked: other items" in Path("runs/index.html").read_text()


def unread(*arguments):
    """The exit status of a command whose output and errors nobody reads."""
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        return subprocess.run([sys.executable, "-m", "harness", *arguments], stdout=pipe, stderr=pipe).returncode


def test_a_closed_pipe_stops_no_work_and_changes_no_exit_status(server):
    assert unread("run", "--submission", submission(api(server), "answer")) == 0
    assert result()["status"] == "complete" and "mine" in Path("runs/index.html").read_text()
    write_result(Path("toys"), "good", "toy", 3)
    write_result(Path("toys"), "bad", "toy", 0)
    assert unread("compare", "runs/mine", "runs/mine", "--format", "json") == 0
    assert unread("compare", "toys/good", "toys/bad") == 1
    assert (unread("--help"), unread("validate", "missing.yaml"), unread("nonsense")) == (0, 2, 2)
