"""Classification without a head, through the labels' wordings."""

import pytest
import torch
import transformers

from tests.backends.test_api import api, chat, prompt
from tests.servers import serving
from tests.toys import harness, predictions, review_rows, submission, write

pytestmark = pytest.mark.usefixtures("reviews")
WORDINGS = {"Good": "very fine", "bad": "very poor"}
TEXTS = [text for text, _ in review_rows(["yak", "ram"])]


def run(model, method, status=0):
    file = submission(model, {"wordings": WORDINGS} | method, tasks=["reviews.yaml"])
    outcome = harness("run", "--submission", file, status=status)
    return outcome.output if status else [row["prediction"] for row in predictions("runs/mine/reviews")][: len(TEXTS)]


def test_likelihood_takes_the_likelier_wording(tiny):
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny)

    def loss(text):
        ids = tokenizer(text, return_tensors="pt").input_ids
        return model(ids, labels=ids).loss.item()

    expected = ["good" if loss(f"{text} very fine") < loss(f"{text} very poor") else "bad" for text in TEXTS]
    assert run(tiny, {"name": "likelihood", "template": "{{ text }}"}) == expected and len(set(expected)) == 2


def test_similarity_takes_the_closer_wording(bert):
    model, tokenizer = transformers.AutoModel.from_pretrained(bert), transformers.AutoTokenizer.from_pretrained(bert)
    good, bad, *texts = (
        model(**tokenizer(text, return_tensors="pt"))[0].mean(1)
        for text in ["a yak is good .", "a ram is bad .", *TEXTS]
    )
    expected = ["good" if torch.cosine_similarity(t, good) > torch.cosine_similarity(t, bad) else "bad" for t in texts]
    wordings = {"good": "a yak is good .", "bad": "a ram is bad ."}
    assert run(bert, {"name": "similarity", "wordings": wordings}) == expected and len(set(expected)) == 2


def test_answer_shows_and_reads_the_wordings():
    with serving(
        lambda request: chat("Very fine." if "good" in prompt(request).split("\n\n")[-1] else "very poor")
    ) as s:
        assert run(api(s), {"name": "answer", "shots": 2}) == ["good", "bad"] * 6
    asked = [prompt(request) for request in s.seen if request.json]
    assert sum("one of: very fine, very poor" in each and "Answer: very poor\n" in each for each in asked) >= 12


def test_an_overall_best_needs_the_same_candidates_on_all_tasks(tiny):
    file = write("mine.yaml", "extends: gpt2\ntasks: [syllogisms, reviews.yaml]")
    assert "different candidates" in harness("validate", file, status=2).output


@pytest.mark.parametrize(
    ("wordings", "message"), [({"good": "a", "bda": "b"}, '"bad" has no wording'), ({"good": "a", "bad": "A"}, "same")]
)
def test_each_label_needs_its_own_wording(tiny, wordings, message):
    assert message in run(tiny, {"name": "likelihood", "wordings": wordings}, status=2)
