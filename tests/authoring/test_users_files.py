"""Files as users have them, through `harness new task`."""

import json
from pathlib import Path

import pytest
import yaml

from tests.authoring.test_authoring import NUMBERS, scene
from tests.backends.test_api import api, chat
from tests.servers import serving
from tests.toys import dataset, harness, predictions, result, submission, write, write_csv


def new_task(rows, status=0):
    """What the command says about a file of JSON Lines. The task is items.yaml."""
    return harness("new", "task", write("items.jsonl", "\n".join(map(json.dumps, rows))), status=status).output


def draft():
    return yaml.safe_load(Path("items.yaml").read_text())


@pytest.mark.parametrize("mark", [-1, "-1.0", "N/A", "#N/A"])
@pytest.mark.parametrize(
    "row",
    [
        lambda n: {"text": scene(n), "label": n % 3},
        lambda n: {"text": scene(n), "label": n % 2},
        lambda n: {"question": scene(n), "options": ["in", "out"], "label": n % 2},
    ],
)
def test_a_mark_for_a_missing_label_points_to_filter(row, mark):
    said = new_task([*map(row, NUMBERS), row(99) | {"label": mark}], status=2)
    assert "row 49" in said and "`filter`" in said and 'use "1"' not in said


def examples(file="items.yaml"):
    """In the order of the rows."""
    found = [example for split in dataset(file).splits.values() for example in split]
    return sorted(found, key=lambda example: int(example.item.id.rpartition("-")[2]))


def test_a_common_minus_one_is_a_class_only_on_a_scale():
    new_task({"text": scene(n), "label": n % 3 - 1} for n in NUMBERS)
    assert draft()["labels"] == ["-1", "0", "1"]
    Path("items.yaml").unlink()
    assert "`filter`" in new_task(({"text": scene(n), "label": n % 4 - 1} for n in NUMBERS), status=2)


@pytest.mark.parametrize(("suffix", "separator"), [("tsv", "\t"), ("csv", ","), ("csv", ";")])
@pytest.mark.parametrize(("last_row", "ending"), [(4, 'Lights"'), (1, 'Lights"'), (23, '12"')])
def test_stray_quotation_marks_swallow_no_rows(suffix, separator, last_row, ending):
    texts = [scene(n) for n in range(24)]
    texts[0], texts[last_row] = '"Harbour Lights was fine', f"I liked {ending}"
    lines = [f"text{separator}label", *(f"{text}{separator}{['good', 'bad'][n % 2]}" for n, text in enumerate(texts))]
    harness("new", "task", write(f"items.{suffix}", "\n".join(lines)))
    assert [example.item.texts["text"] for example in examples()] == texts
    own = write("own.yaml", Path("items.yaml").read_text().replace(", quoting: false", ""))
    assert "row 2: quotation marks" in harness("validate", own, status=2).output


@pytest.mark.parametrize("text", ["Dear all, hello\nand bye", "1,2\n3,4\n5,6,7\nand\nmore"])
def test_a_quoted_cell_of_several_lines_is_one_cell(text):
    write_csv("items.csv", [["text", "label"], [text, "good"], *([scene(n), ["good", "bad"][n % 2]] for n in NUMBERS)])
    harness("new", "task", "items.csv")
    assert examples()[0].item.texts["text"] == text


@pytest.mark.parametrize(
    "options",
    [
        {"options": ["3", "1", "4", "2"]},
        {"options": [3, 1, 4, 2]},
        {"options": "3|1|4|2"},
        {"A": 3, "B": 1, "C": 4, "D": 2},
    ],
)
def test_answers_that_are_both_texts_and_positions_ask_for_label_is(options):
    assert "label_is" in new_task(({"question": scene(n), **options, "answer": str(n % 4 + 1)} for n in NUMBERS), 2)
    write("items.yaml", Path("items.yaml").read_text().replace("text or index", "text"))
    assert [example.label for example in examples()[:4]] == [1, 3, 0, 2]


def test_numbers_that_can_only_be_texts_or_only_positions_are_read_so():
    for name, answer in {"text": lambda n: n + 2, "position": lambda n: 2}.items():
        rows = ({"question": scene(n), "options": [n + 1, n + 2], "answer": answer(n)} for n in NUMBERS)
        harness("new", "task", write(f"{name}.jsonl", "\n".join(map(json.dumps, rows))))
        assert {example.label for example in examples(f"{name}.yaml")} == {1}


@pytest.mark.parametrize("lacking", [0, 7])
def test_a_record_that_lacks_a_key_is_named(lacking):
    rows = [{"premise": scene(n), "hypothesis": "It is indoors.", "label": n % 2} for n in NUMBERS]
    del rows[lacking]["premise"]
    assert f'row {lacking + 1}: there is no column "premise"' in new_task(rows, status=2)


@pytest.mark.parametrize("reply", ["A", "C", "States"])
def test_either_of_two_equal_options_is_right(reply):
    options = ["States", "spoon", "States", "carpet"]
    said = new_task({"question": scene(n), "options": options, "answer": "AC"[n % 2]} for n in range(8))
    assert "8 item(s) list an option twice" in said
    with serving(lambda request: chat(reply)) as server:
        harness("run", "--submission", submission(api(server), "answer", tasks=["items.yaml"]))
    assert result("runs/mine/items")["metrics"]["accuracy"]["value"] == 1


def test_equal_options_are_right_by_likelihood_too(tiny):
    new_task({"question": scene(n), "options": ["States", "States"], "answer": "AB"[n % 2]} for n in range(8))
    harness("run", "--submission", submission(tiny, tasks=["items.yaml"]))
    rows = predictions("runs/mine/items")
    assert all(row["prediction"] == row["prediction_norm"] == row["label"] for row in rows)


@pytest.mark.parametrize("blanks", [["_"], ["___", "_____"], ["[MASK]"]])
def test_an_option_fills_the_blank(blanks):
    sentences = [f"Cup {n} fell off the shelf as the {blanks[n % len(blanks)]} was tilted." for n in range(8)]
    new_task({"sentence": text, "option1": "cup", "option2": "shelf", "answer": "2"} for text in sentences)
    for n, example in enumerate(examples()):
        texts = {role: text.strip() for role, text in example.item.texts.items()}
        assert texts == {"context": f"Cup {n} fell off the shelf as the", "suffix": "was tilted."}
        assert example.item.choices[example.label] == "shelf"


def test_a_blank_at_the_end_needs_no_suffix():
    new_task({"sentence": f"Cup {n} is on the ___.", "A": "cup", "B": "shelf", "answer": "B"} for n in range(8))
    assert "suffix" not in draft()["fields"] and examples()[0].item.texts["context"] == "Cup 0 is on the"


@pytest.mark.parametrize(
    "layout",
    [
        lambda stem, texts, keys: {"question": stem, "choices": {"text": texts, "label": keys}},
        lambda stem, texts, keys: {"question": stem, "choices": dict(zip(keys, texts, strict=True))},
        lambda stem, texts, keys: {
            "question": {"stem": stem, "choices": [{"text": t, "label": k} for t, k in zip(texts, keys, strict=True)]}
        },
    ],
)
def test_arcs_options_go_by_their_own_keys(layout):
    texts, keys = ["in", "out", "up", "down"], [list("1234" if n % 5 == 0 else "ABCD") for n in NUMBERS]
    new_task({"id": f"q-{n}", **layout(scene(n), texts, keys[n]), "answerKey": keys[n][n % 4]} for n in NUMBERS)
    found = [(e.item.texts["context"], e.item.choices[e.label]) for e in examples()]
    assert found == [(scene(n), texts[n % 4]) for n in NUMBERS]


@pytest.mark.parametrize("names", [("sentence_good", "sentence_bad"), ("Grammatical", "Ungrammatical")])
def test_blimps_layout_is_pairs(names):
    more = {"field": "syntax", "UID": "agreement", "simple_LM_method": True}
    new_task(
        {names[1]: f"Cat {n} sleep.", names[0]: f"Cat {n} sleeps.", "lexically_identical": n % 2, "pairID": n, **more}
        for n in NUMBERS
    )
    assert draft()["kind"] == "pairs" and examples()[1].item.texts == {"good": "Cat 1 sleeps.", "bad": "Cat 1 sleep."}


@pytest.mark.parametrize(
    ("premise", "questions"),
    [
        ("The man opened tap {}.", ("What was the cause?", "What happened as a result?")),
        ("Hij draaide kraan {} van het bad open.", ("Wat was de oorzaak?", "Wat was het gevolg?")),
    ],
)
def test_copas_layout_asks_for_the_cause_or_the_effect(premise, questions):
    new_task(
        {
            "question": ["cause", "effect"][n % 2],
            "premise": premise.format(n),
            "choice1": "x",
            "choice2": "y",
            "label": 0,
        }
        for n in range(4)
    )
    assert [e.item.texts["context"] for e in examples()] == [
        f"{premise.format(n)} {questions[n % 2]}" for n in range(4)
    ]


@pytest.mark.parametrize(
    ("row", "extract"),
    [
        (lambda n: {"question": f"Who has seat {n}?", "answer": f"Guest {n}"}, None),
        (lambda n: {"Quiz": f"Who has seat {n}?", "Solution": f"Guest {n}"}, None),
        (lambda n: {"question": f"Who has seat {n}?", "answers": [f"Guest {n}", "Nobody"]}, None),
        (lambda n: {"context": scene(n), "question": "Who?", "answers": {"text": [f"Guest {n}"], "at": [1]}}, None),
        (lambda n: {"question": f"What is {n} + 1?", "answer": n + 1}, "last-number"),
        (lambda n: {"question": f"What is {n} + 1?", "answer": f"Add one.\n#### {n + 1}"}, "last-number"),
    ],
)
def test_questions_with_short_answers_are_a_completion(row, extract):
    new_task(map(row, NUMBERS))
    assert (draft()["kind"], draft().get("extract")) == ("completion", extract)
    assert examples()[0].item.texts["context"].endswith("?\nAnswer:")


def test_a_column_of_text_alone_is_running_text():
    new_task({"title": f"Page {n}", "text": scene(n)} for n in NUMBERS)
    assert (draft()["kind"], draft()["fields"]) == ("text", {"text": "text"})


@pytest.mark.parametrize("column", ["label", "target", "wish"])
def test_a_classification_can_have_many_labels(column):
    new_task({"text": f"How do I do thing {n}?", column: f"intent_{n % 77}"} for n in range(1000))
    assert draft()["kind"] == "classification" and len(draft()["labels"]) == 77


@pytest.mark.parametrize("count", [8, 48])
@pytest.mark.parametrize("slip", ["good.", '"bad"', "go od", "\uff47ood", "#DIV/0!"])
def test_a_slip_is_no_class(slip, count):
    rows = [{"text": scene(n), "label": ["good", "bad"][n % 2]} for n in range(count)]
    assert f"row {count + 1}: unknown label" in new_task([*rows, {"text": "So so.", "label": slip}], status=2)
    assert draft()["labels"] == ["bad", "good"]


@pytest.mark.parametrize(("usual", "rare"), [("relevant", "irrelevant"), ("A", "A-"), ("class_10", "class_1")])
def test_a_rare_class_is_no_slip(usual, rare):
    new_task({"text": scene(n), "label": rare if n < 3 else [usual, "other"][n % 2]} for n in NUMBERS)
    assert rare in draft()["labels"]


def test_a_spreadsheets_error_among_the_options_is_named():
    said = new_task({"question": scene(n), "A": "in", "B": "out" if n else "#DIV/0!", "answer": "A"} for n in range(8))
    assert '1 item(s) hold "#DIV/0!"' in said and "test-1" in said


def test_validate_says_where_one_text_has_two_labels():
    rows = [{"text": scene(n), "label": ["good", "bad"][n % 2]} for n in range(8)]
    said = new_task([*rows, rows[1], {"text": scene(0).upper(), "label": "bad"}])
    assert "2 item(s) have the same text as an item with another label; see the ids test-1, test-10" in said


def test_options_in_another_order_are_no_other_label():
    rows = [{"question": "Where?", "options": options, "answer": "in"} for options in (["in", "out"], ["out", "in"])]
    assert "another label" not in new_task(rows)


@pytest.mark.parametrize("answer", [2, "B"])
def test_options_go_by_their_names_and_not_by_the_order_of_columns(answer):
    new_task({"question": scene(n), "option2": "out", "option1": "in", "answer": answer} for n in range(8))
    assert {example.item.choices[example.label] for example in examples()} == {"out"}


def test_one_faulty_answer_is_the_only_one_named():
    rows = [{"question": scene(n), "options": ["in", "out"], "answer": n % 2 + 1 if n else "2 or so"} for n in NUMBERS]
    said = new_task(rows, status=2)
    assert said.count("is not among its choices") == 1 and "row 1:" in said


def test_options_need_no_question():
    new_task({"option1": scene(n), "option2": scene(n + 1), "label": n % 2} for n in range(8))
    assert draft()["kind"] == "choice" and examples()[1].item.choices[examples()[1].label] == scene(2)
