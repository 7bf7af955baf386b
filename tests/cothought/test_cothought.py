"""`harness cothought` against a mock on loopback and a small local model."""

import json
import re
import shutil
import zipfile
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from harness.cothought.coherence import read_score
from harness.cothought.recipe import load_cothought
from harness.specs.shipped import shipped
from tests.backends.test_api import api, chat, error, prompt
from tests.servers import serving_api
from tests.toys import harness, result, submission, write

PROMPTS = {step: step + " {{ text }}" for step in ("translate", "generate", "score")}


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("8/10", 8),
        ("Score: 8", 8),
        ("De coherentiescore is 8", 8),
        ("7,5", 7.5),
        ("Op een schaal van 1 tot 10 geef ik deze tekst een 6.", 6),
        ("Je vraagt een score van 1 tot 10.\n\n9", 9),
        ("Coherentiescore (1-10): 7.5.", 7.5),
        ("**Coherentiescore:** 10", 10),
        ("Coherentiescore:\n\n**1**", 1),
        ("De score voor deze 5 zinnen is 4.", 4),
        ("1. De zinnen passen.\n2. Het slot niet.\nDaarom is de coherentiescore 7", 7),
        ("Eerst dacht ik aan score 9, maar de eindscore is 6 van de 10.", 6),
        ("Een score tussen 1 en 10, waarbij 1 = slecht, 10 = goed. Cijfer: acht", 8),
        ("I would rate it 7 out of 10.", 7),
        ('I would rate this text "10" out of 10.', 10),
        ("Ik geef deze tekst een ‘7’ op 10.", 7),
        ("Rating: [[6]] out of 10", 6),
        ('I would rate it "9".', 9),
        ("I would give this text an 8. It has 3 parts.", 8),
        ('I would rate it "4" out of 5.', None),
        ("I would rate this text out of 10.", None),
        ("8\n\nDe tekst heeft 3 delen.", 8),
        ("Coherentiescore: 8\nToelichting: de samenhang van 2 zinnen is zwak.", 8),
        ("De coherentiescore is slechts 3 op 10", 3),
        ("Coherentiescore 3 van 10", 3),
        ("The coherence score would be 4 out of 10", 4),
        ("Coherentiescore: 8. De samenhang is op twee punten zwak.", 8),
        ("Score: 3. Met betere overgangen zou de score een 8 zijn", 3),
        ("Grammatica: 9/10\nCoherentiescore: 6\nStijl: 8/10", 6),
        ("Grammatica: 9/10\nStijl: 5/10", None),
        ("| Coherentiescore | 8 |", 8),
        ("8. De tekst hangt goed samen.", 8),
        ("Coherentiescore: 8 - 2 zinnen haperen", 8),
        ("Geen 10, maar een 6.", 6),
        ("Coherentiescore:\n1. De tekst is helder.\n2. Goed verband.\nDus een 8.", 8),
        ("", None),
        ("Geef een score van 1 tot 10.", None),
        ("De tekst uit 1984 heeft 5 zinnen.", None),
        ("Score:\n1. De tekst is helder.", None),
        ("Score: 4/5", None),
        ("Score: 7-8", None),
        ("Score: 7 of 8", None),
        ("Score: 85", None),
        ("Score: 0", None),
        ("Score: -3", None),
        ("Score: 8/100", None),
        ("1\n2\n3", None),
    ],
)
def test_the_score_is_read_from_a_reply(reply, score):
    assert read_score(reply) == score


@given(st.text("score:/ 10.,8-\nvan tot", max_size=200))
def test_a_score_is_on_the_scale_or_unreadable(reply):
    assert (score := read_score(reply)) is None or 1 <= score <= 10


@pytest.fixture(autouse=True)
def lines(isolated):
    write("lines.txt", "".join(f"line {number}\n\n" for number in range(48)))


def writer(request):
    """The group that starts at line 5n scores n + 1; the first has no readable score, and the second no reply."""
    step, text = prompt(request).split(" ", 1)
    number = int(re.search(r"\d+", text)[0]) // 5
    if step == "score":
        return chat(f"Van 1 tot 10: score {number + 1}" if number else "Geen idee.")
    return chat(text.replace("line", "regel") if step == "translate" else f"Plan: {text}" * (number != 1))


def build(model, *options, status=0, **more):
    recipe = {"model": model, "parts": [{"corpus": "lines.txt"}], "prompts": PROMPTS} | more
    return harness("cothought", write("mine.yaml", yaml.safe_dump(recipe)), *options, status=status).output


def corpus(name="mine.jsonl"):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def test_the_chain_keeps_seven_and_up_counts_the_rest_and_feeds_masked_lm(bert, reviews):
    with serving_api(writer) as server:
        output = build(api(server), parts=[{"corpus": "lines.txt", "translate": True}])
    kept = sorted(corpus(), key=lambda line: line["score"])
    assert [line["score"] for line in kept] == [7, 8, 9, 10] and all(line["model_generated"] for line in kept)
    assert kept[0]["text"] == "Plan: " + "\n".join(f"regel {number}" for number in range(30, 35))
    header, _, row = (re.split(r"\s\s+", line.strip()) for line in output[output.index("Part") :].splitlines()[:3])
    expected = {
        "Lines": 48,
        "Groups": 10,
        "Used": 10,
        "Kept": 4,
        "Low score": 4,
        "Unreadable score": 1,
        "Empty reply": 1,
    }
    assert dict(zip(header[1:], map(int, row[1:]), strict=True)) == expected and "3 × 1, 4 × 1" in output
    training = [{"stage": "masked-lm", "corpus": "mine.jsonl", "block_size": 16}, {"stage": "classification"}]
    harness("run", "--submission", submission(bert, "classifier", "bert", training=training, tasks=[reviews]))
    assert result("runs/bert/reviews")["training"][0]["documents"] == 4


def test_a_cap_stops_it_and_the_next_run_pays_for_nothing_twice():
    with serving_api(writer) as server:
        model = api(server, prices={"input": 1000, "output": 1000}, max_completion_tokens=10, concurrency=1)
        assert "20 requests, about $" in build(model, "--dry-run") and not server.seen
        write("mine.jsonl", "an earlier corpus")
        assert "--max-cost" in build(model, "--max-cost", 0.5, status=1)
        assert 0 < len(server.seen) * 0.032 <= 0.5 and Path("mine.jsonl").read_text() == "an earlier corpus"
        build(model)
        assert len(server.seen) == len(set(map(prompt, server.seen))) == 19 and len(corpus()) == 4
        assert "about 0 tokens" in build(model, "--dry-run")
        build(model, share=0.5, min_score=1)
        assert len(server.seen) == 19 and 3 <= len(corpus()) <= 5


def test_a_long_job_says_how_far_it_is(monkeypatch):
    monkeypatch.setattr("harness.cothought.run._API_CHUNK", 4)
    with serving_api(writer) as server:
        said = re.findall(r"(\d+) of 10 groups, \d kept", build(api(server)))
    assert said == ["4", "8"] and len(corpus()) == 4


def test_replies_that_reach_the_token_limit_are_counted():
    def long_winded(request):
        status, reply = writer(request)
        reply["choices"][0]["finish_reason"] = "length" if prompt(request).startswith("generate line 4") else "stop"
        return status, reply

    with serving_api(long_winded) as server:
        assert all("Cut off at the token limit: 2 generate" in build(api(server)) for _ in range(2))


def test_a_failed_request_is_never_a_dropped_response():
    with serving_api(
        lambda request: error(500, "down") if "score Plan: line 45" in prompt(request) else writer(request)
    ) as s:
        assert "run again" in build(api(s), status=1) and not Path("mine.jsonl").exists()


def test_a_part_is_cut_to_as_many_examples_as_another_gives():
    write("few.txt", "story 40\n" * 5 + "story 45\n" * 5 + "story 10\n")
    with serving_api(writer) as server:
        output = build(api(server), parts=[{"corpus": "lines.txt", "as_many_as": {"corpus": "few.txt"}}])
    assert [line["part"] for line in corpus()] == ["lines.txt"] * 2 and "few.txt (only counted)" in output


def test_nothing_kept_is_a_failure_and_a_text_too_long_is_counted(tiny):
    write("lines.txt", "word " * 400 + "\nshort\n")
    output = build({"name": str(tiny)}, lines=1, max_new_tokens=4, status=1)
    assert all(part in output for part in ("Too long", "Unreadable score", "1 generate", "no response was kept"))
    assert not list(Path().glob("*.jsonl*"))
    assert "generate: " not in build({"name": str(tiny)}, lines=1, max_new_tokens=4, status=1)  # it is cached


def test_the_corpus_is_not_written_over_its_own_input():
    with serving_api(writer) as server:
        assert "input" in build(api(server), "--out", "lines.txt", status=2) and not server.seen


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"prompts": PROMPTS | {"score": "score {text}"}}, "needs {{ text }}"),
        ({"min_score": 70}, "min_score"),
        ({"max_new_tokens": 300}, "leave no room"),
        ({"parts": [{"corpus": "gone.txt"}]}, "no file"),
    ],
)
def test_a_wrong_recipe_is_refused(tiny, change, message):
    assert message in build({"name": str(tiny)}, status=2, **change)


@pytest.mark.parametrize(
    ("name", "others", "stories", "native"),
    [("a1", 16, 8, 0), ("a2", 2, 1, 0), ("a3", 2, 1, 0), ("b", 16, 2, 0), ("c", 16, 0, 2)],
)
def test_the_shipped_variants_on_files_in_their_makers_layout(monkeypatch, name, others, stories, native):
    write("data/chiscor.txt", "".join(f"zin {number}\n" for number in range(10)))
    with zipfile.ZipFile("data/babylm_data.zip", "w") as archive:
        for file, count in [("100M/children_stories", 40), ("100M/qed", 80), ("10M/qed", 5)]:
            archive.writestr(f"babylm_data/babylm_{file}.train", "".join(f"{file} {n}\n" for n in range(count)))
    monkeypatch.setenv("HARNESS_DATA", "data")
    with serving_api(lambda request: chat(f"{prompt(request)}\nCoherentiescore: 8")) as server:
        harness("cothought", write("mine.yaml", yaml.safe_dump({"extends": name, "model": api(server)})))
    texts = [line["text"] for line in corpus()]
    assert [sum(sign in text for text in texts) for sign in ("100M/qed", "children_stories", "zin ")] == [
        others,
        stories,
        native,
    ]


def test_validate_tells_a_recipe_from_a_submission(claims):
    assert 'use "seeds"' in harness("validate", submission("gpt2", seed=1), status=2).output
    write("first.yaml", "extends: a1")
    assert ": ok" in harness("validate", write("second.yaml", "extends: first.yaml\nmodel: gpt2")).output
    for name, file in shipped("cothought").items():
        assert load_cothought(name).title and ": ok" in harness("validate", shutil.copy(file, "copy.yaml")).output
