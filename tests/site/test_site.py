import csv
import json
from pathlib import Path

import pytest

from benchmarks.synthetic import write_result
from harness.site.cells import Cell
from harness.site.render import render as render_site
from harness.site.tables import Table
from tests.toys import harness, snapshot, submission, write

RUNS = Path("runs")


def render(status=0):
    return harness("leaderboard", "--results", RUNS, "--out", "site", status=status)


def board(name="index.board.toy"):
    render()
    return {row["Submission"]: row for row in json.loads(Path(f"site/_pages/{name}.json").read_text())}


def add(name, skill, tasks=("one", "two"), **options):
    for task in tasks:
        write_result(RUNS, name, task, skill, **options)


def test_ties_share_a_rank_and_chance_is_marked():
    for name, skill in [("strong", 2.0), ("as-strong", 1.95), ("guessing", -0.3)]:
        add(name, skill)
    rows = board()
    assert {name: row["Rank"] for name, row in rows.items()} == {
        "strong": 1,
        "as-strong": 1,
        "guessing": 3,
        "Chance": None,
        "Shallow": None,
    }
    assert [rows[name]["one (AUC) note"] for name in ("strong", "guessing")] == [None, "not above chance"]
    strong = rows["strong"]
    assert strong["Overall (chance is 0)"] == pytest.approx(strong["one (AUC)"] + strong["two (AUC)"] - 1, abs=1e-4)


def test_missing_is_never_zero_and_only_like_results_rank_together():
    for name in ("first", "second"):
        add(name, 1.0)
    oddities = {"partial": None, "failed": {"status": "failed"}, "limited": {"limit": 200}, "odd": {"items": 100}}
    for name, options in oddities.items():
        add(name, 3.0, ["one"])
        if options:
            add(name, 3.0, ["two"], **options)
    rows = board()
    assert [rows[name]["two (AUC) note"] for name in oddities] == [
        "not run",
        "unranked: failed",
        "unranked: --limit 200",
        "unranked: other items",
    ]
    assert all(
        rows[name][key] is None for name in oddities for key in ("Rank", "Overall (chance is 0)", "two (AUC) rank")
    )
    assert rows["failed"]["two (AUC)"] is None and (rows["first"]["Rank"], rows["first"]["one (AUC) rank"]) == (1, 5)


def test_rows_without_scores_are_ranked_on_balanced_accuracy():
    add("scoring", 0.5)
    add("answering", 3.0, scored=False)
    assert board()["answering"]["Rank"] is None
    assert [(name, row["Rank"]) for name, row in board("index.board.toy.answers").items()][:2] == [
        ("answering", 1),
        ("scoring", 2),
    ]


def test_rendering_repeats_and_leaves_no_page_of_a_removed_result():
    add("kept", 1.0)
    render()
    first = snapshot("site")
    add("removed", 1.0)
    render()
    Path("runs/removed").rename("elsewhere")
    render()
    assert snapshot("site") == first


DAMAGE = {
    "not JSON": lambda f: (f / "result.json").write_text('{"schema_ver'),
    "upgrade harness": lambda f: (f / "result.json").write_text('{"schema_version": 99}'),
    "status": lambda f: (f / "result.json").write_text('{"schema_version": 1}'),
    "predictions.jsonl is missing": lambda f: (f / "predictions.jsonl").unlink(),
    "not one for each": lambda f: (f / "predictions.jsonl").write_text(
        (f / "predictions.jsonl").read_text().partition("\n")[2]
    ),
    "Invalid JSON": lambda f: (f / "predictions.jsonl").write_text((f / "predictions.jsonl").read_text()[:-9]),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_or_newer_result_gets_a_message_and_nothing_changes(cause):
    add("mine", 1.0)
    render()
    DAMAGE[cause](RUNS / "mine/two")
    before = snapshot("site"), snapshot(RUNS)
    for message in (render(status=2).stderr, harness("compare", "runs/mine", "runs/mine", status=2).stderr):
        assert cause in message and "runs/mine/two" in message
    assert (snapshot("site"), snapshot(RUNS)) == before


def test_a_file_that_no_page_needs_is_checked_too(monkeypatch):
    monkeypatch.setattr("harness.files.published_results", lambda: RUNS)  # A checkout's own results are no exception.
    add("mine", 1.0)
    (RUNS / "mine/two/baselines.jsonl").unlink()
    assert "baselines.jsonl is missing" in render(status=2).stderr and not Path("site/index.html").exists()


def test_a_site_whose_only_result_is_damaged_says_so():
    add("mine", 1.0, ["one"])
    DAMAGE["not JSON"](RUNS / "mine/one")
    assert (
        "mine/one/result.json is damaged" in render_site([RUNS], Path("site"), on_damage=lambda error: None).read_text()
    )


def test_an_empty_results_folder_gets_a_message():
    RUNS.mkdir()
    assert "runs holds no" in render(status=2).stderr and not Path("site").exists()


def test_someone_elses_page_is_never_replaced():
    add("mine", 1.0)
    write("site/index.html", "my home page")
    assert "not written by harness" in render(status=2).stderr and snapshot("site") == {"index.html": b"my home page"}


def test_a_run_stands_beside_the_published_results_and_only_it_has_items(tiny, claims, monkeypatch):
    harness("run", "--submission", submission(tiny), "--out", "published")
    monkeypatch.setattr("harness.files.published_results", lambda: Path("published"))
    harness("run", "--submission", "mine.yaml")
    written = Path("runs/index.html").stat().st_mtime_ns
    harness("run", "--submission", "mine.yaml")
    assert Path("runs/index.html").stat().st_mtime_ns == written, "a run that changes nothing renders nothing"
    assert "mine (published)" in Path("runs/index.html").read_text()
    assert [name for name, content in snapshot(RUNS).items() if b"barn" in content] == ["_pages/items.mine.claims.html"]


def test_text_stays_text_in_every_download():
    texts = ["=1+1", "@SUM(A1)", "-2", "a;+b", r"\input{x} 50% & $_#^~", "[1cm] two\nlines"]
    files = Table(
        "t", [Cell("=name"), Cell("score")], [[Cell(text), Cell(value=-0.5)] for text in texts], name="t"
    ).downloads()
    header, *lines = csv.reader(files["t.csv"].lstrip("\ufeff").splitlines())
    assert [header[0], *(line[0] for line in lines[:4])] == ["'=name", "'=1+1", "'@SUM(A1)", "'-2", "a;'+b"]
    assert lines[0][1] == "-0.5" and json.loads(files["t.json"])[0]["=name"] == "=1+1"
    latex = files["t.tex"].replace(r"\hskip0pt{}", "")
    assert r"\textbackslash{}input\{x\} 50\% \& \$\_\#\textasciicircum{}\textasciitilde{} & \rl $-$0.500 " in latex
    assert "{[}1cm{]} two lines" in latex
