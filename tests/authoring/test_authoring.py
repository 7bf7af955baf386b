"""`new`, `show`, `list`, `validate`, the schemas, completion and the Python API."""

import gzip
import json
import re
import resource
import subprocess
import sys
import zipfile
from pathlib import Path

import jsonschema
import openpyxl
import pytest
import yaml

import harness as api
from harness.authoring.schemas import SPECS, schema, schema_file
from harness.specs.shipped import shipped
from harness.submissions.loading import load_submission
from tests.toys import ANIMALS, dataset, harness, result, save_bert, submission, write, write_csv

NUMBERS = range(48)


def scene(n):
    return f"The {ANIMALS[n % 12]} number {n} sleeps in the barn."


TABLES = {
    "claims": (
        [
            ["ID", "Context", "Claim", "Gold", "Notes"],
            *([f"{n:03}", scene(n), "It is indoors now.", ["Yes", "no"][n % 2], "a b c d"] for n in NUMBERS),
        ],
        {"kind": "verification", "fields": {"id": "ID", "premise": "Context", "hypothesis": "Claim", "label": "Gold"}},
    ),
    "nameless": (
        [["", "Oordeel", "Tekst: lang"], *([n, ["goed", "Slecht", "NA"][n % 3], scene(n)] for n in NUMBERS)],
        {
            "kind": "classification",
            "fields": {"text": "Tekst: lang", "label": "Oordeel"},
            "labels": ["goed", "NA", "Slecht"],
        },
    ),
    "lettered": (
        [["Question", "Option A", "Option B", "Answer"], *([scene(n), "yes", "no", "AB"[n % 2]] for n in NUMBERS)],
        {"kind": "choice", "label_map": {"A": 0, "B": 1}},
    ),
    "counted": (
        [
            ["passage", "question", "A", "B", "correct"],
            *([scene(n), "Where?", "in", "out", n % 2 + 1] for n in NUMBERS),
        ],
        {"kind": "choice", "label_map": {"1": 0, "2": 1}},
    ),
    "split": (
        [
            ["text", "label", "set"],
            *([scene(n), n % 2, ["Train", "valid", "test"][n % 3]] for n in NUMBERS),
            [scene(0), "", "test"],
        ],
        {"kind": "verification", "fields": {"hypothesis": "text", "label": "label"}},
    ),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_proposed_task_validates_and_is_the_same_however_the_file_is_saved(name):
    rows, expected = TABLES[name]
    write_csv("plain.csv", rows)
    titled = [["My items, 2026"], [], *rows[:5], [], *rows[5:]]
    Path("excel.csv").write_bytes("\r\n".join(";".join(map(str, row)) for row in titled).encode("utf-8-sig"))
    book = openpyxl.Workbook()
    for row in titled:
        book.active.append(row)
    book.save("book.xlsx")
    for file in ("plain.csv", "excel.csv", "book.xlsx"):
        assert ": ok" in harness("new", "task", file, "--out", f"tasks/{Path(file).stem}.yaml").stdout
    written = yaml.safe_load(Path("tasks/plain.yaml").read_text())
    assert {key: written[key] for key in expected} == expected
    assert len({dataset(file).fingerprint for file in Path("tasks").iterdir()}) == 1
    assert (
        sum(map(len, dataset("tasks/plain.yaml").splits.values())) == 48 and "dev" in dataset("tasks/plain.yaml").splits
    )


def test_new_replaces_no_file_and_says_what_it_cant_guess(tiny):
    write_csv("snli.csv", TABLES["claims"][0][:5])
    write("my-snli.yaml", "mine")
    for words in (["task", "snli.csv"], ["submission", tiny, "--out", "my-snli.yaml"]):
        assert "my-snli.yaml is already there" in harness("new", *words, status=2).stderr
    assert Path("my-snli.yaml").read_text() == "mine"
    write_csv("prose.csv", [["a1", "b1"], *([scene(n), scene(n + 1)] for n in NUMBERS)])
    assert "looks like labels" in harness("new", "task", "prose.csv", status=2).stderr


def test_a_proposed_submission_suits_its_model_and_runs(tiny, bert, claims):
    nli = save_bert(Path("nli"), head="BertForSequenceClassification", id2label={0: "entailment", 1: "other"})
    for name, (model, method) in {
        "a": (tiny, "likelihood"),
        "b": (bert, "similarity"),
        "c": (nli, "classifier"),
    }.items():
        harness("new", "submission", model, "--task", claims, "--out", f"sweep/{name}.yaml")
        assert load_submission(f"sweep/{name}.yaml").method.name == method
    assert harness("run", "--submission", "sweep").stdout.count("complete") == 3


def test_show_prints_the_balance_the_prompts_and_what_is_shortened(claims, reviews, tiny, bert):
    assert "test 13 13 bad 46%, good 54%" in " ".join(harness("show", reviews).stdout.split())
    shown = harness(
        "show", reviews, "--submission", submission(tiny, {"name": "likelihood", "shots": 1}), "--items", 1
    ).stdout
    assert shown.count("Which label fits?") == 2 and 'option:     " good"' in shown and "shortens 0" in shown
    shown = harness(
        "show", reviews, "--submission", submission(bert, "classifier", training={"stage": "classification"})
    ).stdout
    assert (
        "shortens 1 of the test items" in shown and "test-13, shortened" in shown and "[CLS] the cat is good" in shown
    )


def test_list_says_whose_data_is_here(claims, tiny):
    submission(tiny)
    write("lost.yaml", Path(claims).read_text().replace("test.csv", "lost.csv") + "board: own")
    listed = " ".join(harness("list").stdout.split())
    for line in (
        "claims.yaml verification here",
        "snli verification reasoning to fetch",
        "mine.yaml likelihood here",
        "own lost.yaml missing",
    ):
        assert line in listed


def test_validate_reports_every_fault_at_once():
    write_csv("dev.csv", [["id", "text", "label", "topic"], ["1", "a", "good", "x"], ["2", "b", "good", "x"]])
    write_csv("test.csv", [["id", "text", "label"], ["1", "a", "god"], ["2", "", "bad"], ["2", "c", "good"]])
    task = "kind: classification\ndata: {dev: dev.csv, test: test.csv}\nfields: {id: id, text: text, label: label}\n"
    lines = harness(
        "validate", write("t.yaml", task + "labels: [good, bad]\nslices: {topic: topic}\ntitel: T"), status=2
    ).stderr.splitlines()
    expected = [
        't.yaml:6: titel: unknown key "titel"',
        'test.csv, row 1: no column "topic"',
        "test.csv, row 3: the text is empty",
        'test.csv, row 4: the id "2" is also that of',
        'test.csv, row 2: unknown label "god"',
        "t.yaml:2: data.dev: every dev item has the label good",
    ]
    assert len(lines) == len(expected) and all(map(str.__contains__, lines, expected)), lines


def test_many_faults_of_a_kind_are_counted_and_overlap_is_shown_but_not_refused(claims):
    write("more.yaml", Path(claims).read_text().replace("test.csv", "dev.csv"))
    assert "14 test items are also in another split; see the ids d0yes, d0no" in harness("validate", "more.yaml").stdout
    write_csv(
        "test.csv", [["id", "premise", "hypothesis", "label"], *([n, "a", "b", f"maybe {n}"] for n in range(500))]
    )
    assert harness("validate", claims, status=2).stderr.splitlines()[10:] == ["... and 490 more like that"]


@pytest.mark.parametrize("kind", SPECS)
def test_a_schema_is_current_accepts_the_shipped_files_and_refuses_a_typo(kind):
    assert schema_file(kind).read_text() == schema(kind), "run `make schemas`"
    validator = jsonschema.Draft202012Validator(json.loads(schema(kind)))
    for file in shipped(f"{kind}s").values():
        text = re.sub(r"(?<![\w.])(\d+)e-", r"\1.0e-", file.read_text())  # for YAML 1.1
        validator.validate(yaml.safe_load(text))
    assert kind == "task" or validator.is_valid({"model": "a/b", "method": {"name": "answer", "template": ["a", "b"]}})
    assert not validator.is_valid({"titel": "a"})
    assert not validator.is_valid(
        {"kind": "choise"} if kind == "task" else {"method": {"name": "likelihood", "shot": 1}}
    )


def test_the_shell_completes_shipped_names(monkeypatch):
    for name, value in {
        "_MAIN_COMPLETE": "bash_complete",
        "COMP_WORDS": "main run --task sic",
        "COMP_CWORD": "3",
    }.items():
        monkeypatch.setenv(name, value)
    assert harness().stdout == "plain,sick-nl\nplain,sick-nl-stress\n"


def test_the_python_api_runs_loads_and_compares(claims, tiny):
    frame = api.run([submission(tiny), Path(submission(tiny, "similarity", "other"))])
    assert frame.equals(api.load_results("runs"))
    (row,) = frame.query("primary and submission == 'mine'").itertuples()
    assert (row.metric, row.value, row.n) == ("auc", result()["metrics"]["auc"]["value"], 10)
    rows = api.load_predictions("runs/mine/claims")
    assert (rows.label == rows.prediction).mean() == result()["metrics"]["accuracy"]["value"]
    assert api.compare("runs/mine", "runs/mine", exact=True).passed
    with pytest.raises(api.HarnessError, match="no classification head"):
        api.run(submission(tiny, "classifier"))
    assert list(api.load_results("runs/mine").status) == ["failed"]


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
    resource.setrlimit(resource.RLIMIT_CPU, (40, 40))


def test_input_past_a_limit_is_refused_under_a_cap_on_time_and_memory():
    def task(name, source, text="text"):
        fields = {"hypothesis": text, "label": "label"}
        return write(f"{name}.yaml", json.dumps({"kind": "verification", "data": {"test": source}, "fields": fields}))

    write_csv("a.csv", [["text", "label"], ["x" * 2000, "yes"], ["y", "no"]])
    write("long.jsonl", json.dumps({"text": "x" * 1_000_001, "label": 1}) + '\n{"text": "y", "label": 0}')
    Path("bomb.csv.gz").write_bytes(gzip.compress(bytes(2**24)) * 65)
    with zipfile.ZipFile("bomb.zip", "w") as zipped:
        zipped.writestr("a.csv", "text,label")
        zipped.infolist()[0].file_size = 2**31
    book = openpyxl.Workbook()
    for row in [["text", "label"], ["a", "yes"], ["b", "no"]]:
        book.active.append(row)
    book.active["XFD1048576"] = " "
    book.save("far.xlsx")
    aliases = "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))
    files = {
        write("big.yaml", "title: " + "x" * 10**6): "at most 1,000,000 bytes",
        write("deep.yaml", "a: " + "[" * 5000 + "]" * 5000): "nested more than 30",
        write("aliases.yaml", "a0: &a0 [x]\n" + aliases): "more than 50,000 values",
        task(
            "template", "a.csv", "{{ text | replace('x', text) | replace('x', text) }}"
        ): "more than 1,000,000 characters",
        task("field", "long.jsonl"): "has more than 1,000,000 characters",
        task("packed", "bomb.csv.gz"): "at most 1,073,741,824 bytes",
        task("zipped", {"path": "bomb.zip", "member": "a.csv"}): "an archive can hold at most",
    }
    command = [sys.executable, "-m", "harness", "validate", *files, task("far", "far.xlsx")]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=capped)
    assert done.returncode == 2 and "far.yaml: ok" in done.stdout, done.stderr[-2000:]
    assert all(map(str.__contains__, done.stderr.splitlines(), files.values())) and done.stderr.count("error:") == len(
        files
    ), done.stderr


@pytest.mark.parametrize(
    "row",
    [
        lambda n: {"question": scene(n), "choices": {"text": ["in", "out"], "label": ["A", "B"]}, "answerKey": "B"},
        lambda n: {"question": scene(n), "options": {"A": "in", "B": "out"}, "answer": "B"},
        lambda n: {"question": scene(n), "options": "in|out", "answer": "out"},
        lambda n: {"question": scene(n), "options": str(["in", "out"]), "answer": "out"},
        lambda n: {"question": scene(n), "correct_answer": "out", "distractor1": "in"},
        lambda n: {"predicted_label": 0, "goal": scene(n), "sol1": "in", "sol2": "out", "label": n and 1},
    ],
)
def test_choices_are_found_in_the_layouts_of_well_known_data_sets(row):
    harness("new", "task", write("quiz.json", "\n".join(json.dumps(row(n)) for n in range(5))))
    example = dataset("quiz.yaml").splits["test"][1]
    assert (example.item.texts["context"], example.item.choices, example.label) == (scene(1), ("in", "out"), 1)


def test_a_wide_title_a_stray_spelling_and_a_typo_dont_become_labels():
    rows = [[n, scene(n), "positive" if n % 2 else "negative"] for n in NUMBERS]
    write_csv(
        "a.csv", [["Report", "Q3", "Anna"], ["id", "text", "label"], [90, "a", "POSITIVE"], [91, "b", "postive"], *rows]
    )
    assert 'row 4: unknown label "postive"' in harness("new", "task", "a.csv", status=2).stderr
    assert yaml.safe_load(Path("a.yaml").read_text())["labels"] == ["negative", "positive"]
    write_csv("b.csv", rows)
    assert "its first row looks like an item" in harness("new", "task", "b.csv", status=2).stderr
