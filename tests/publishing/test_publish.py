import json
import shutil
from pathlib import Path

import pytest

from harness.results.format import SCHEMA_VERSION
from harness.results.privacy import with_hashed_ids
from harness.results.store import read_record
from harness.scoring.summary import summarise
from tests.conftest import ROOT
from tests.toys import harness, snapshot, submission

FIXTURES = ROOT / "tests/fixtures/results"


@pytest.fixture
def finished(tiny, claims):
    harness("run", "--submission", submission(tiny, "similarity"))
    return Path("runs/mine/claims")


def publish(status=0):
    return harness("publish", "runs/mine", "--task", "claims.yaml", status=status)


def test_all_folders_of_a_run_can_be_named_at_once(finished):
    folders = sorted(Path("runs").glob("*/"))
    assert (
        len(folders) == 2 and "checked mine" in harness("publish", "--check", "--task", "claims.yaml", *folders).stdout
    )


def test_a_published_result_is_whole_compressed_and_without_text(finished):
    assert "--task" in harness("publish", "runs/mine", status=2).stderr
    publish()
    published, own = read_record(Path("leaderboard/results/mine/claims")), read_record(finished)
    assert published.result.run_by == "submitter" and published.result.selected == own.result.selected
    for name in ("predictions", "dev", "baselines"):
        assert getattr(published, name) == with_hashed_ids(getattr(own, name))
    assert "self-reported</small>" in Path("leaderboard/index.html").read_text()
    files = snapshot("leaderboard")
    assert "results/mine/claims/predictions.jsonl.gz" in files and b"mine" in files["index.html"]
    assert not any(b"barn" in content for content in files.values())
    harness("compare", "mine", "runs/mine", "--exact")
    publish()
    assert snapshot("leaderboard") == files


def edit_result(folder, change):
    stored = json.loads((folder / "result.json").read_text())
    change(stored)
    (folder / "result.json").write_text(json.dumps(stored))


def edit_first_row(folder, name, change):
    first, *rest = (folder / f"{name}.jsonl").read_text().splitlines()
    row = json.loads(first)
    (folder / f"{name}.jsonl").write_text("\n".join([json.dumps(row | change(row)), *rest]))


EDITS = {
    "metrics.auc.value": lambda f: edit_result(f, lambda r: r["metrics"]["auc"].update(value=0.987)),
    "fingerprint": lambda f: edit_result(f, lambda r: r.update(fingerprint="0")),
    "--limit": lambda f: edit_result(f, lambda r: r.update(limit=10)),
    "status is failed": lambda f: edit_result(f, lambda r: r.update(status="failed")),
    "baselines": lambda f: edit_result(f, lambda r: r.update(chance=0.1)),
    "labels": lambda f: edit_first_row(f, "predictions", lambda row: {"label": not row["label"]}),
    "ids": lambda f: edit_first_row(f, "predictions", lambda row: {"id": "other"}),
    "contradicts": lambda f: edit_first_row(f, "predictions", lambda row: {"prediction": not row["prediction"]}),
    "dev items": lambda f: edit_first_row(f, "dev", lambda row: {"label": not row["label"]}),
}


@pytest.mark.parametrize("cause", EDITS)
def test_a_result_that_does_not_check_out_is_refused(finished, cause):
    EDITS[cause](finished)
    assert cause in publish(status=2).stderr and not Path("leaderboard").exists()


@pytest.mark.slow
def test_the_published_results_check_out(real_data):
    folders = sorted((ROOT / "leaderboard/results").iterdir())
    assert harness("publish", "--check", *folders).stdout.count("checked") >= len(folders) > 0


def test_the_published_site_is_not_stale():
    shutil.copytree(ROOT / "leaderboard/results", "leaderboard/results")
    Path("docs").symlink_to(ROOT / "docs")  # A site links to the manual that lies beside it.
    harness("leaderboard")
    fresh, committed = snapshot("leaderboard"), snapshot(ROOT / "leaderboard")
    stale = [name for name in fresh | committed if fresh.get(name) != committed.get(name)]
    assert all(name.endswith(".downloads.js") for name in stale), "run `make leaderboard`"  # zlib builds differ.


def only_keys_of(stored, read):
    """What was read, without the optional fields that the stored file lacks."""
    if isinstance(stored, dict):
        return {key: only_keys_of(value, read[key]) for key, value in stored.items()}
    if isinstance(stored, list):
        return [only_keys_of(*pair) for pair in zip(stored, read, strict=True)]
    return read


@pytest.mark.parametrize("version", range(1, SCHEMA_VERSION + 1))
def test_results_of_every_format_open_whole(version):
    folder = FIXTURES / f"format-{version}"
    files = sorted(folder.rglob("result.json"))
    assert len(files) >= 4
    for file in files:
        record = read_record(file.parent)
        stored = json.loads(file.read_text())
        assert only_keys_of(stored, json.loads(record.result.model_dump_json())) == stored
        if record.result.status == "complete":
            values = [{name: m.value for name, m in r.result.metrics.items()} for r in (record, summarise(record))]
            assert values[0] == pytest.approx(values[1])
    harness("leaderboard", "--results", folder, "--out", "site")
    harness("compare", folder / "trained", folder / "trained", "--exact")


def test_the_published_site_gets_neither_text_nor_other_results_by_default(finished):
    publish()
    files = snapshot("leaderboard")
    assert "--out" in harness("leaderboard", "--results", "runs", status=2).stderr
    assert "no data set text" in harness("leaderboard", "--items", status=2).stderr
    harness("run", "--submission", "mine.yaml", "--out", "leaderboard", status=2)
    assert snapshot("leaderboard") == files


def test_replacing_another_models_result_is_said_and_keeps_it(finished, tiny):
    publish()
    first = snapshot("leaderboard/results/mine/claims")
    harness("run", "--submission", submission(tiny, "answer"))
    assert "in place of" in publish().stdout and not list(Path("leaderboard").rglob("previous"))
    assert "in place of" not in publish().stdout
    assert list(map(snapshot, Path("leaderboard/results/mine/claims/earlier").iterdir())) == [first]


def test_a_shipped_tasks_ids_are_published_as_they_are(real_data):
    folder = ROOT / "leaderboard/results/distilgpt2-likelihood"
    harness("publish", folder)
    for task in folder.iterdir():
        assert read_record(Path("leaderboard/results", folder.name, task.name)).dev == read_record(task).dev


def test_a_result_with_bootstrap_intervals_is_shown_and_published_with_current_ones(finished):
    current = read_record(finished).result

    def make_old(stored):
        del stored["intervals"]
        for metrics in [stored["metrics"], *stored["baselines"].values()]:
            metrics["accuracy"].update(low=0.01234)

    edit_result(finished, make_old)
    harness("leaderboard", "--results", "runs", "--out", "site")
    assert not any(b"0.01234" in content for content in snapshot("site").values())
    publish()
    published = read_record(Path("leaderboard/results/mine/claims")).result
    for found, expected in [
        (published.metrics, current.metrics),
        (published.baselines["majority"], current.baselines["majority"]),
    ]:
        assert found["accuracy"].model_dump() == pytest.approx(expected["accuracy"].model_dump())
    edit_result(finished, lambda stored: stored["metrics"]["auc"].update(value=0.987))
    assert "metrics.auc.value" in publish(status=2).stderr
