"""A task's language, and the chat template, as they show in what a model is given."""

import pytest
import transformers

from harness.tasks.dataset import load_dataset
from harness.tasks.loading import load_task
from tests.backends.test_api import api, chat, prompt
from tests.methods.test_methods import claim, prepared
from tests.servers import serving
from tests.toys import harness, predictions, save_model, submission, write, write_csv


@pytest.fixture
def dutch():
    for name, animals in {"dev": ["kat", "uil"], "test": ["hond", "geit"]}.items():
        rows = [
            [f"De {animal} slaapt in de schuur.", f"De {animal} is {place}.", label]
            for animal in animals
            for place, label in (("binnen", "true"), ("buiten", "false"))
        ]
        write_csv(f"{name}.csv", [["premise", "hypothesis", "label"], *rows])
    keys = "kind: verification\ndata: {dev: dev.csv, test: test.csv}\n"
    keys += "fields: {premise: premise, hypothesis: hypothesis, label: label}\n"
    write("english.yaml", keys)
    return write("dutch.yaml", keys + "language: nl")


def test_a_chat_model_is_asked_and_read_in_dutch(dutch):
    with serving(lambda request: chat("Ja" if "binnen" in prompt(request).split("\n\n")[-1] else "Nee.")) as server:
        harness("run", "--submission", submission(api(server), {"name": "answer", "shots": 2}, tasks=[dutch]))
    assert [row["prediction"] for row in predictions("runs/mine/dutch")][:4] == [True, False] * 2
    asked = next(prompt(request) for request in server.seen if "hond" in str(request.json))
    assert "Antwoord: Ja\n" in asked and "Antwoord: Nee\n" in asked and asked.endswith("Ja of Nee?\nAntwoord:")


@pytest.mark.parametrize(
    ("method", "present", "absent"),
    [
        ({"name": "likelihood"}, "Bewering:", "Yes"),
        ({"name": "likelihood", "template": "{{ hypothesis }}"}, "Nee", "Yes"),
        ({"name": "likelihood", "template": "{{ hypothesis }}", "answers": ["Yes", "No"]}, "Yes", "Nee"),
        ({"name": "similarity"}, "Hieruit volgt niet: De", "This statement"),
    ],
)
def test_defaults_are_dutch_and_what_a_file_sets_stays(tiny, dutch, method, present, absent):
    shown = harness("show", dutch, "--submission", submission(tiny, method, tasks=[dutch])).output
    assert present in shown and absent not in shown


@pytest.mark.parametrize("method", ["likelihood", "similarity"])
def test_the_same_items_are_scored_anew_in_another_language(tiny, dutch, method):
    method = {"name": method, "imagination": {"sentences": 1, "max_new_tokens": 3}}
    harness("run", "--submission", submission(tiny, method, tasks=["english.yaml", dutch]))
    english, own = (predictions(f"runs/mine/{name}")[0] for name in ("english", "dutch"))
    assert english["id"] == own["id"] and english["score"] != own["score"]
    assert load_dataset(load_task("english.yaml")).fingerprint != load_dataset(load_task(dutch)).fingerprint


@pytest.fixture
def thinker(tmp_path):
    """A model whose chat template opens a thinking block."""
    folder = save_model(tmp_path / "thinker")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.chat_template = "User: {{ messages[0].content }}\nAssistant: <think>\n"
    tokenizer.save_pretrained(folder)
    return folder


@pytest.mark.parametrize(("setting", "is_used"), [({}, True), ({"chat": True}, True), ({"chat": False}, False)])
def test_answer_can_go_without_the_chat_template(thinker, dutch, setting, is_used):
    shown = harness("show", dutch, "--submission", submission(thinker, {"name": "answer", **setting}, tasks=[dutch]))
    assert ("Assistant:" in shown.output) == is_used


def test_a_reply_that_never_leaves_the_thoughts_that_its_template_opened_is_unanswered(thinker):
    replies = ["No, wait, let me", "No clue is given, but it must be so.</think> Yes"]
    (answers,) = prepared(thinker, "answer", [claim("A.", name="a"), claim("B.", name="b")]).read(replies)
    assert [answer.prediction for answer in answers] == [None, True]


def test_an_api_model_cant_go_without_its_chat_template(dutch):
    with serving(lambda request: chat("Ja")) as server:
        file = submission(api(server), {"name": "answer", "chat": False}, tasks=[dutch])
        assert "always applies its chat template" in harness("validate", file, status=2).output


def test_an_overall_best_needs_descriptions_that_both_languages_share(tiny, dutch):
    file = submission(tiny, "similarity", tasks=["english.yaml", dutch], overall_best=True)
    assert "different candidates" in harness("validate", file, status=2).output


@pytest.mark.parametrize("name", ["answer", "likelihood"])
def test_chat_is_refused_for_a_model_without_a_template(tiny, claims, name):
    outcome = harness("run", "--submission", submission(tiny, {"name": name, "chat": True}), status=2)
    assert "no chat template" in outcome.stderr
