"""What the pages say, and that it follows from the figures."""

import csv
import json
import re
import shutil
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path
from xml.etree import ElementTree

import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.synthetic import write_predictions, write_result
from harness.probe.pages import heat_map
from harness.results.format import Metric, ModelInfo, Prediction, ReportedScore
from harness.results.store import read_result
from harness.scoring.gate import against_control, compare
from harness.site import measuring
from harness.site.cells import Cell
from harness.site.entries import slug
from harness.site.render import render
from harness.site.words import listed
from harness.types import Item
from tests.conftest import ROOT
from tests.site.showcase import RUNS, add_control, change, training
from tests.toys import harness, snapshot, write

PUBLISHED = ROOT / "leaderboard/results"


def read(site, name):
    return BeautifulSoup((site / name if name == "index.html" else site / "_pages" / name).read_text(), "html.parser")


def said(part):
    return " ".join(part.get_text(" ").split())


def rendered(name="index.html"):
    return read(render([RUNS], Path("site")).parent, name)


def rows_of(site, name):
    return list(csv.DictReader((site / "_pages" / name).read_text(encoding="utf-8-sig").splitlines()))


def copy_published(*names):
    for name in names:
        shutil.copytree(PUBLISHED / name, RUNS / name)


@pytest.mark.parametrize(
    ("skills", "expected"),
    [
        ((3, 1), "the top row is first, with 0.9.*significantly better than the other row\\.$"),
        ((1, 3), "the top row is second.*significantly better"),
        ((1.5, 1.5), "not shown to be better than the other row\\.$"),
        ((3, -1), "Of the 2 rows, 1 is below the shallow baseline"),
        ((-0.2, -0.2), "No row is above chance"),
    ],
)
def test_what_was_found_follows_from_the_figures(skills, expected):
    for name, skill in zip(("first", "second"), skills, strict=True):
        write_result(RUNS, name, "one", skill)
    assert re.search(expected, said(rendered().select_one(".board .finding")))


def test_a_lead_is_only_over_the_rows_that_are_ranked(showcase):
    index = read(showcase, "index.html")
    assert re.fullmatch(
        r"Toy one · two Another lab's model overall score 0.9.* the 6 other ranked rows\.",
        said(index.select_one(".leaders li")),
    )
    assert "can outrank one that scores higher" in said(index.select_one(".table .key"))


def test_the_front_page_says_what_each_change_did_and_marks_rows(showcase):
    index = read(showcase, "index.html")
    assert "Language model" in index.h1.text and "harness new task" in index.select_one("#adding").text
    found = said(index.select_one("#found"))
    assert re.search(r"GPT-2, tuned against the base model Worse on one. No detectable .* two. one AUC .* −0.2", found)
    assert re.search(r'both against the arm "films" Better on one', found)
    rows = {row["Submission"]: row for row in rows_of(showcase, "index.board.toy.csv")}
    assert rows["Another lab's model"]["Submission note"] == "imported"
    assert rows["GPT-2 on the test items"]["Submission note"] == "trained on test items"
    assert rows["GPT-2 on the test items"]["one (AUC) note"] == "12 test items in its training text"
    top, own = (float(rows[name]["Overall (chance is 0)"]) for name in ("Another lab's model", "GPT-2"))
    assert float(rows["GPT-2"]["Against the top row"]) == pytest.approx(own - top, abs=1e-4)
    assert not any("control" in name for name in rows)


def test_a_score_below_the_shallow_baseline_is_marked_with_a_key():
    for name, skill in [("weak", -1), ("strong", 2)]:
        write_result(RUNS, name, "one", skill)
    table = rendered().select_one(".table")
    assert [bool(row.find(title="below the shallow baseline")) for row in table.tbody.select("tr")] == [False, True]
    assert "‡ below the shallow baseline" in said(table.select_one(".key"))


def test_words_are_explained_once_from_what_owns_them():
    copy_published("gpt2-childes-imagine/fantasy")
    meanings = [(term.dt.text, term.dd.text) for term in rendered().select(".terms div")]
    assert len(meanings) == len(dict(meanings))
    for word, meaning in [
        ("Similarity", "negation"),
        ("Imagining", "writes"),
        ("CHILDES", "children"),
        ("AUC", "true"),
    ]:
        assert any(term.startswith(word) and meaning in text for term, text in meanings), word


def test_a_submissions_page_opens_with_the_verdict_of_the_gate(showcase):
    page = read(showcase, "submission.gpt2-tuned.html")
    verdict = against_control(showcase.parent / "runs/gpt2-tuned", slices=True)
    assert [line.text for line in page.select(".verdict p")] == verdict.text.splitlines()
    assert page.select_one(".verdict").find_previous(["table", "figure"]) is None
    plotted = rows_of(showcase, "submission.gpt2-tuned.differences.auc.csv")
    for row, task in zip(plotted, verdict.tasks, strict=True):
        ends = [float(row[f"Value{end}"]) for end in ("", " low", " high")]
        assert ends == pytest.approx([task.corrected.value, task.corrected.low, task.corrected.high], abs=1e-5)
    assert [row["Value note"] for row in plotted] == ["worse", "no detectable difference"]
    assert [row["Slice"] for row in rows_of(showcase, "submission.gpt2-tuned.slices.one.csv")] == ["first", "second"]


def test_a_row_run_without_a_control_is_set_against_the_row_that_lacks_its_change():
    bases = {"gpt2-subtitles-3-seeds": "gpt2", "gpt2-imagine": "gpt2"}
    # The last two have one recipe, and were trained apart.
    others = ["gpt2", "gpt2-likelihood", "gpt2-childes", "gpt2-childes-imagine"]
    copy_published(*(f"{name}/fantasy" for name in (*bases, *others)))
    change(RUNS / "gpt2-childes/fantasy", control=None)
    assert len(rendered().select(".changes li")) == 3
    for name, base in bases.items():
        lines = [line.text for line in read(Path("site"), f"submission.{name}.html").select(".verdict p")]
        assert lines == compare(RUNS / base, RUNS / name).text.replace("`", "").splitlines()
    spec = read_result(RUNS / "gpt2-imagine/fantasy").submission.spec
    change(RUNS / "gpt2-imagine/fantasy", submission={"spec": spec | {"against": None}})
    assert len(rendered().select(".changes li")) == 2
    change(RUNS / "gpt2/fantasy", model=ModelInfo(name="openai-community/gpt2", commit="0" * 40))
    assert not rendered().select(".changes li")


def test_a_study_names_what_is_unfinished_and_every_text_that_a_rerun_needs():
    texts = {
        name: {"find": f"{name}.zip", "title": name, "description": "A text."} for name in ("Films", "Talk", "Words")
    }
    for arm, status in [("Films", "complete"), ("Talk", "interrupted")]:
        spec = {
            "model": {"pretrained": False, "tokenizer": {"train": 99, "corpus": [texts["Words"]]}},
            "training": [{"corpus": [{"from": texts[arm], "share": 1.0}]}],
        }
        folder = write_result(RUNS, f"mix.{arm}", "one", 1, status=status, timings={"test": 5})
        change(folder, submission={"study": "mix", "arms": ["mix.Films", "mix.Talk"], "spec": spec})
    study = rendered("study.mix.html")
    assert said(study.select_one(".warned")) == 'The arm "Talk" has no score on one: its run did not finish.'
    first = read(Path("site"), f"submission.{slug('mix.Films')}.html")
    assert all(f"{name}.zip" in said(first.select_one(".steps")) for name in texts)
    assert "Films" in [term.text for term in first.select(".terms dt")]
    assert "The whole study" not in said(first) and "No control" not in said(first)


def test_names_with_commas_stay_apart_in_a_list():
    assert listed(["PIQA", "BLiMP, small", "LAMBADA"]) == "PIQA; BLiMP, small; and LAMBADA"
    assert listed(["PIQA", "BLiMP", "LAMBADA"], "or") == "PIQA, BLiMP or LAMBADA"


def test_a_name_that_two_folders_share_gives_away_no_path(tmp_path):
    folders = [tmp_path / "a-login" / name for name in ("old", "new")]
    for folder in folders:
        write_result(folder, "mine", "one", 1, items=40)
    assert "mine (new)" in render(folders, Path("site")).read_text()
    assert not any(b"a-login" in content for content in snapshot("site").values())


def test_downloads_keep_the_columns_that_a_page_leaves_out():
    names = [f"m{number:02}" for number in range(13)]
    for number, name in enumerate(names):
        change(write_result(RUNS, name, "one", number / 5, items=40), run_by="project")
    assert "Truncated" not in said(rendered("submission.m00.html").select_one("thead"))
    for stem, columns in [
        ("submission.m00.scores", ["Truncated", "Tied", "Unanswered", "Empty elaborations"]),
        ("task.one.pairs.auc", ["Submission note", *names]),
    ]:
        assert rows_of(Path("site"), f"{stem}.csv")[0].keys() >= set(columns)
        assert json.loads(Path(f"site/_pages/{stem}.json").read_text())[0].keys() >= set(columns)


def test_every_paired_cell_has_a_word_that_its_interval_bears_out(showcase):
    words = set()
    for file in showcase.rglob("*.html"):
        for cell in BeautifulSoup(file.read_text(), "html.parser").select("td[data-value]"):
            if paired := re.fullmatch(r"[+−]\S+ (?:(\S+) to (\S+) )?(.+)", said(cell)):
                low, high, word = paired.groups()
                words.add(word)
                assert word.startswith("can't") if low is None else (low[0] == high[0]) == (word in ("better", "worse"))
    assert {"better", "worse", "no detectable difference"} <= words and not any("p =" in word for word in words)


def test_a_study_shows_its_arms_and_every_seed_of_their_curves(showcase):
    page = read(showcase, "study.mix.html")
    assert page.h1.text == "Films or children" and [card.h3.text for card in page.select(".card")] == [
        "children",
        "both",
    ]
    assert [row["one (difference) note"] for row in rows_of(showcase, "study.mix.arms.csv")][1:] == [
        "no detectable difference",
        "better",
    ]
    points = rows_of(showcase, "study.mix.curve.one.csv")
    curve = read_result(showcase.parent / "runs/mix.both/one").curve
    for seed in range(3):
        own = [(float(p["Tokens trained on"]), float(p["AUC"])) for p in points if p["Series"] == f"both, seed {seed}"]
        assert own == [(each.tokens, pytest.approx(each.metrics["auc"].by_seed[seed], abs=1e-5)) for each in curve]
    arm = f"submission.{slug('mix.both')}"
    assert {"control", "chance"} < {point["Series"] for point in rows_of(showcase, f"{arm}.curve.one.csv")}
    assert len({point["Series"] for point in rows_of(showcase, f"{arm}.loss.1.csv")}) == 6
    assert "with its 3 arms, took 7 min" in said(read(showcase, f"{arm}.html"))


def test_each_seed_and_template_has_its_score():
    rows = [
        Prediction(
            f"i{n}", f"g{n}", seed, n % 2 == 0, (n % 2 == 0) == (n < 10 + 2 * seed + 4 * template), template=template
        )
        for n in range(20)
        for seed in (0, 1)
        for template in (0, 1)
    ]
    write_predictions(RUNS, "mine", "one", rows, primary="accuracy", templates=2, template_keys=["a", "b"])
    assert "2 seeds, 2 templates" in said(rendered())
    (row,) = rows_of(Path("site"), "submission.mine.scores.csv")
    assert [float(row[name]) for name in ("Seed 0", "Seed 1", "Template 1", "Template 2")] == [0.6, 0.7, 0.55, 0.75]


def test_a_probe_leads_with_its_layers_against_the_controls():
    copy_published("deberta-xsmall-probe")
    page = rendered("task.esnli-small.html")
    assert page.select_one(".finding").find_previous(["table", "figure"]) is None
    assert "0.910 in judge accuracy, against 1.000 from the label alone" in said(page.select_one(".finding"))
    assert "not shown to hold more" in said(rendered().select_one("#found"))
    assert "the label alone" in said(page.select_one("figure"))
    result = read_result(RUNS / "deberta-xsmall-probe/esnli-small")
    result.readings["layer 12"]["bits_saved"] = Metric(value=0.9, low=0.8, high=1.0)
    assert heat_map(result, "It").finding.endswith("gives more than every control in bits saved.")


def test_one_probed_layer_is_not_said_to_be_chosen_and_gets_no_line_across_the_layers():
    copy_published("deberta-xsmall-probe-3-seeds")
    page = rendered("task.esnli-small.html")
    assert "from layer 12 a probe gets" in said(page.select_one(".finding"))
    assert "Layer 12" in said(page) and "chosen on dev" not in said(page) and "by layer" not in said(page)
    copy_published("deberta-xsmall-probe")
    page = said(rendered("task.esnli-small.html"))
    assert "from layer 12, which dev chose, a probe gets" in page and "chosen on dev" in page and "by layer" in page


def test_a_board_of_probes_has_the_controls_of_its_top_row_and_not_of_its_newest():
    for name in ("deberta-xsmall-probe", "deberta-tiny-scratch-probe"):
        copy_published(name)
    readings = read_result(RUNS / "deberta-xsmall-probe/esnli-small").readings
    rows = [said(row) for row in rendered().select("tr") if "Probe given" in said(row)]
    for name, source in [("the gold label", "gold label"), ("the words alone", "layer 0")]:
        (row,) = (row for row in rows if name in row)
        assert f"{readings[source]['bits_saved'].value:.3f}" in row


def test_probes_are_not_called_chance_by_their_perplexity_and_another_judge_is_named():
    names = ["deberta-xsmall-probe", "deberta-xsmall-probe-3-seeds"]
    for name in names:
        copy_published(name)
    by_judge, by_perplexity = (
        " ".join(harness("compare", *(RUNS / name for name in names), *more).stdout.split())
        for more in ([], ["--metric", "perplexity"])
    )
    assert "shows no detectable change" in by_perplexity and "at chance" not in by_perplexity
    assert "its own judge" in by_judge and "its own judge" not in by_perplexity


def test_reported_figures_stand_beside_ours_with_their_sources():
    papers = [
        ReportedScore(model=m, metric="auc", value=v, source=f"{m} (2020)") for m, v in [("A", 0.5), ("B", 0.9912)]
    ]
    change(write_result(RUNS, "mine", "one", 1), task={"reported": papers})
    assert "other items and" not in said(rendered("task.one.html"))
    rows = [(row["Model"], row["Source"]) for row in rows_of(Path("site"), "task.one.reported.csv")]
    assert rows == [("B", "B (2020)"), ("mine", "this site"), ("A", "A (2020)")]


def test_reproducing_names_what_is_needed_and_counts_shared_training_once(showcase):
    copy_published("gpt2-childes/fantasy", "mbert-adapter/dbrd-2k")
    for task in ("one", "two"):
        write_result(RUNS, "base", task, 1, timings={"test": 60})
        write_result(RUNS, "mine", task, 1, training=[training(0)], timings={"train": 600, "test": 60})
        add_control("mine", "base", task)
    steps = said(rendered("submission.gpt2-childes.html").select_one(".steps"))
    assert all(part in steps for part in ("talkbank.org", "Brown.zip", "openai-community/gpt2 (124M", "pip install ."))
    assert "'.[adapters]'" in said(read(Path("site"), "submission.mbert-adapter.html").select_one(".steps"))
    mine = said(read(Path("site"), "submission.mine.html"))
    assert "took 14 min" in mine and "control's share was 2 min" in mine and "from whoever ran this" in mine
    imported = said(read(showcase, "submission.outside.html"))
    assert "imported from a table" in imported and "harness run" not in imported
    broken = said(read(showcase, "submission.broken.html"))
    assert "its run failed" in broken and "failed: it ran out of memory" in broken and "API" not in broken


def test_every_chart_downloads_as_svg_and_as_its_data(showcase):
    figures = [each for file in showcase.glob("_pages/*.html") for each in read(showcase, file.name).select("figure")]
    assert len(figures) > 10
    for each in figures:
        drawing, data = (showcase / "_pages" / link["href"] for link in each.select("a[download]"))
        marks = ElementTree.parse(drawing).findall(".//{http://www.w3.org/2000/svg}circle")
        assert 0 < len(marks) == len(each.select("circle")) <= len(rows_of(showcase, data.name))


@given(st.integers(0, 20_000), st.sampled_from([2000, 4000, 20_000, 200_001]))
def test_a_downloaded_figure_rounds_to_the_one_on_the_page(right, items):
    for value in (right / items, 0.9115, 0.911496):
        cell = Cell(value=value)
        assert str(Decimal(str(cell.fields()[""])).quantize(Decimal("0.001"), ROUND_HALF_UP)) == cell.shown
    assert Cell(value=0.689499218517713).fields()[""] == 0.689499


def test_no_page_grows_with_the_square_of_the_rows():
    sizes = []
    for first in (0, 20):
        for number in range(first, first + 20):
            write_result(RUNS, f"m{number:02}", "one", number % 20 / 5, items=40)
        render([RUNS], Path("site"))
        sizes.append({name: len(content) for name, content in snapshot("site").items()})
    assert "_pages/compare.board.toy.js" in sizes[0]
    every_pair = ("pairs.auc.csv", "pairs.auc.json", "task.one.downloads.js")
    assert all(sizes[1][name] < 2.4 * size for name, size in sizes[0].items() if not name.endswith(every_pair))


def test_a_site_to_share_holds_no_id_of_a_users_own_task(showcase):
    assert not any(b"item-" in content for name, content in snapshot(showcase).items() if "compare.board" in name)


def test_the_manual_is_linked_only_where_it_lies_beside_the_site():
    write_result(RUNS, "mine", "one", 1)
    assert not rendered("guide.html").select("main a")
    write("docs/leaderboard.md", "")
    links = [link["href"] for link in rendered("guide.html").select("main a")]
    assert links and all((ROOT / "leaderboard/_pages" / link).is_file() for link in links)


def test_a_runs_site_is_computed_once_and_follows_every_change(monkeypatch):
    published, measured = Path("published"), []
    measure = measuring.Measured.of
    monkeypatch.setattr(measuring.Measured, "of", lambda *given: measured.append(given[0]) or measure(*given))
    texts = [Item("item-0", "group", {"premise": "Old text.", "hypothesis": "So."})]

    def check(*expected):
        """The site is the one that an empty cache gives, and only these results were read for it."""
        measured.clear()
        render([RUNS], Path("site"), published, lambda result: texts)
        assert sorted(map(str, measured)) == sorted(expected)
        with monkeypatch.context() as cold:
            cold.setenv("HARNESS_CACHE", "cold")
            render([RUNS], Path("fresh"), published, lambda result: texts)
        shutil.rmtree("cold")
        assert snapshot("site") == snapshot("fresh")

    for task in ("one", "two"):
        write_result(published, "theirs", task, 1, items=40, seeds=(0, 1))
        write_result(RUNS, "mine", task, 2, items=40)
    add_control("mine", "theirs", "one", source=published)
    everything = [f"{row}/{task}" for row in ("published/theirs", "runs/mine") for task in ("one", "two")]
    check(*everything)
    untouched = Path("site/index.html").stat().st_mtime_ns
    check()
    assert Path("site/index.html").stat().st_mtime_ns == untouched
    write_result(RUNS, "mine", "two", 0, items=40)
    check("runs/mine/two")
    write_result(published, "theirs", "one", 3, items=40, seeds=(0, 1))
    add_control("mine", "theirs", "one", source=published)
    check("published/theirs/one")
    texts[0] = Item("item-0", "group", {"premise": "New text.", "hypothesis": "So."})
    check()
    Path("site/_pages/task.one.html").write_text("damaged")
    check()
    for file in Path("cache/figures").iterdir():
        file.write_bytes(file.read_bytes().replace(b"1", b"2"))
    check(*everything)
    monkeypatch.setattr("harness.site.cache.source_hash", lambda: "other code")
    check(*everything)
    assert json.loads(Path("site/_pages/index.board.toy.json").read_text())[0]["Submission"] == "theirs"
