import csv
import gzip
import io
import json
import tarfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import InputError
from tests.toys import dataset, harness, write, write_csv

HEADER = ["premise", "hypothesis", "label"]
ROWS = [
    ["Zoë paid 3,50 €; then left.", 'She said "bye".', "yes"],
    ["NA", "007", "no"],
    ["It rains.", "It is wet.", "yes"],
]
EXPECTED = [(premise, hypothesis, label == "yes") for premise, hypothesis, label in ROWS]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def read(source, extra="", fields="{premise: premise, hypothesis: hypothesis, label: label}"):
    task = write("task.yaml", f"kind: verification\ndata: {{test: {source}}}\nfields: {fields}\n{extra}")
    return [(*example.item.texts.values(), example.label) for example in dataset(task).splits["test"]]


def delimited(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


CLEAN = delimited([HEADER, *ROWS])
FILES = {
    "clean.csv": CLEAN.encode(),
    "marked.csv": CLEAN.encode("utf-8-sig"),
    "wide.csv": CLEAN.encode("utf-16"),
    "windows.csv": CLEAN.encode("cp1252"),
    "semicolons.csv": delimited([HEADER, *ROWS], delimiter=";").encode(),
    "tabs.tsv": delimited([HEADER, *ROWS], delimiter="\t").encode(),
    "titled.csv": delimited([["My claims, 2026"], [], HEADER, ROWS[0], ["", "", ""], *ROWS[1:], []]).encode(),
    "SHOUTED.CSV": delimited([["Premise ", " HYPOTHESIS", "Label"], *([a, b, c.upper()] for a, b, c in ROWS)]).encode(),
    "numbers.csv": delimited([HEADER, *([a, b, "1.0" if c == "yes" else "0"] for a, b, c in ROWS)]).encode(),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "list.json": json.dumps(RECORDS).encode(),
    "lines.jsonl": "\r\n\r\n".join(map(json.dumps, RECORDS)).encode(),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_as_people_save_it_gives_the_clean_files_items(name):
    Path(name).write_bytes(FILES[name])
    assert read(name) == EXPECTED


def test_parquet_workbooks_and_archive_members():
    import openpyxl
    import pyarrow
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), "a.parquet")
    book = openpyxl.Workbook()
    for row in [["A title"], HEADER, *ROWS]:
        book.active.append(row)
    book.save("a.xlsx")
    write_csv("a.csv", [HEADER, *ROWS])
    with zipfile.ZipFile("a.zip", "w") as zipped, tarfile.open("a.tgz", "w:gz") as tarred:
        zipped.write("a.csv", "in/b.csv")
        tarred.add("a.csv", "in/b.csv")
    for source in ["a.parquet", "a.xlsx", "{path: a.zip, member: in/b.csv}", "{path: a.tgz, member: in/b.csv}"]:
        assert read(source) == EXPECTED


def test_a_hub_data_set_is_asked_for_at_its_revision(monkeypatch):
    import datasets

    asked = {}

    def load(name, config, **options):
        asked.update(options, name=name)
        return datasets.Dataset.from_list(RECORDS)

    monkeypatch.setattr(datasets, "load_dataset", load)
    assert read(f"{{dataset: {{name: a/b, revision: {'c' * 40}, split: test}}}}") == EXPECTED
    assert (asked["name"], asked["revision"], asked["split"]) == ("a/b", "c" * 40, "test")


TEXT = st.text(st.characters(categories=["L", "N", "P", "Zs"]), min_size=1, max_size=30).map(str.strip).filter(bool)


@given(st.lists(st.tuples(TEXT, TEXT), min_size=2, max_size=6), st.sampled_from(",;\t"))
def test_any_text_comes_back_as_it_was_written(pairs, separator):
    rows = [(premise, hypothesis, bool(n % 2)) for n, (premise, hypothesis) in enumerate(pairs)]
    Path("a.csv").write_bytes(delimited([HEADER, *rows], delimiter=separator).encode())
    assert read("a.csv") == rows


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("premise,hypotesis,label\na,b,yes\n", 'row 1: no column "hypothesis".*use "hypotesis"'),
        ("premise,hypothesis,label\na,b,yes\na,c,maybe\n", 'row 3: the label "maybe"'),
        ("premise,hypothesis,label\na,b,yes\na,,no\n", "row 3: the hypothesis is empty"),
        ("premise,hypothesis,label\na,b,c,yes\n", "row 2: .* past the last column"),
        ('premise,hypothesis,label\na,"b,yes\nc,d,no\n', "row 2: a quotation mark"),
        ("premise,hypothesis,label\na,b,yes\n", "at least two classes"),
        ("", "no row could be read"),
    ],
)
def test_a_doubtful_file_gets_a_message_with_the_cause(text, expected):
    with pytest.raises(InputError, match=expected):
        read(write("a.csv", text))


def test_filter_label_map_and_template():
    write_csv("a.csv", [["a", "b", "y"], ["x", "one", "E"], ["x", "two", "-"], ["x", "three", "C"]])
    extra = "filter: \"{{ y != '-' }}\"\nlabel_map: {E: entailment}\npositive: [entailment]\n"
    fields = '{premise: a, hypothesis: "{{ b | upper }}!", label: y}'
    assert read("a.csv", extra, fields) == [("x", "ONE!", True), ("x", "THREE!", False)]
    assert dataset("task.yaml").filtered == 1


def choice_task(*rows):
    write_csv("quiz.csv", [["q", "a", "b", "answer"], *rows])
    return write(
        "quiz.yaml", "kind: choice\ndata: {test: quiz.csv}\nfields: {context: q, choices: [a, b], label: answer}"
    )


def test_a_choices_label_is_an_index_or_its_text():
    for labels in [("1", "0"), ("Blue", "salt")]:
        task = choice_task(["Sky?", "red", "blue", labels[0]], ["Sea?", "salt", "sweet", labels[1]])
        assert [example.label for example in dataset(task).splits["test"]] == [1, 0]
    with pytest.raises(InputError, match="label_is"):
        dataset(choice_task(["1-1?", "1", "0", "0"]))


def test_an_answer_outside_the_last_rows_options_names_file_row_and_value():
    task = choice_task(["Sky?", "red", "blue", "blue"], ["Sea?", "salt", "sweet", "sour"])
    assert 'quiz.csv, row 3: the answer "sour"' in harness("validate", task, status=2).stderr


@pytest.mark.parametrize(
    "condition",
    [
        "keep",
        "{{ not skip }}",
        "{{ keep and a }}",
        "{{ year != 2019 }}",
        "{{ row['year'] >= 2020 }}",
        "{{ year in [2020, 2021] }}",
        "{{ skip == false }}",
    ],
)
def test_a_filter_reads_cells_as_the_numbers_and_truth_values_that_they_are(condition):
    rows = [["yes", 1, "1.0", "False", 2020], ["yes", 0, "Y", "no", 2021.0], ["yes", 0, "0.0", "TRUE", 2019]]
    write_csv("a.csv", [["a", "y", "keep", "skip", "year"], *rows])
    assert len(read("a.csv", f'filter: "{condition}"', "{hypothesis: a, label: y}")) == 2


@pytest.mark.parametrize(("condition", "cause"), [("a", "not true/false"), ("{{ size > 1 }}", "1234.5")])
def test_a_doubtful_filter_is_refused(condition, cause):
    write_csv("a.csv", [["a", "y", "size"], ["maybe", 1, "1,5"]])
    with pytest.raises(InputError, match=f"row 2.*{cause}"):
        read("a.csv", f'filter: "{condition}"', "{hypothesis: a, label: y}")


@pytest.mark.parametrize("odd", ["Entailmnet", "-", "-1"])
def test_a_typo_or_a_missing_label_does_not_become_false_unless_it_is_listed(odd):
    write_csv("a.csv", [HEADER, *(["a", "b", label] for label in ["entailment", "entailment", "not_entailment", odd])])
    with pytest.raises(InputError, match=r"row 5.*would count as false"):
        read("a.csv", "positive: [entailment]")
    listed = read("a.csv", f'positive: [entailment]\nlabels: [entailment, not_entailment, "{odd}"]')
    assert [label for *_, label in listed] == [True, True, False, False]


def test_one_of_several_sheets_with_items_must_be_named():
    import openpyxl

    book = openpyxl.Workbook()
    for title, rows in [("dev", ROWS[:2]), ("Test", ROWS)]:
        sheet = book.create_sheet(title)
        for row in [HEADER, *rows]:
            sheet.append(row)
    book.save("book.xlsx")
    assert read("{path: book.xlsx, sheet: test}") == EXPECTED
    with pytest.raises(InputError, match=r'"dev", "Test".*`sheet`'):
        read("book.xlsx")
