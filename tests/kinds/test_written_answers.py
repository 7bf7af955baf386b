"""What a model writes beyond its answer, and answers that only look right."""

import pytest
import torch
import transformers

from harness.kinds.extraction import grade
from harness.methods.answer import own_turn
from tests.kinds.tasks import write_task
from tests.toys import DISTILGPT2, harness, predictions, result, save_model, submission


@pytest.mark.parametrize(
    ("said", "answer", "is_right"),
    [
        ("5", "-5", False),
        ("15 kg", "1.5 kg", False),
        ("C", "C++", False),
        ("The", "A", False),
        ("...", "A", False),
        ("(a).", "A", True),
        ("1500", "1,500", True),
        ("“Paris”", "Paris", True),
        ("the 1990s.", "1990s", True),
    ],
)
def test_punctuation_and_articles_count_where_they_are_the_answer(said, answer, is_right):
    assert grade(said, [answer], "first-line") == (is_right, is_right)


@pytest.mark.parametrize(
    ("reply", "has_shots", "own"),
    [
        (" 4\nQuestion: And 30?", False, "4"),
        ("\n\n4\n\nAnd 30?", True, "4"),
        ("2 and 2.\n\nAnswer: 4", False, "2 and 2.\n\nAnswer: 4"),
    ],
)
def test_a_plain_models_reply_ends_where_it_makes_up_the_next_item(reply, has_shots, own):
    assert own_turn(reply, "Question: How many legs?\nAnswer:", has_shots) == own


@pytest.mark.parametrize("tokens", [12, 24])
def test_the_last_number_is_not_that_of_a_made_up_item(tokens):
    rows = [{"context": f"Question: How many legs has animal {n}?\nAnswer:", "answers": ["4"]} for n in range(20, 30)]
    task = write_task("legs", "completion", rows[:4], dev=rows[4:], extract="last-number")
    method = {"name": "answer", "shots": 4, "max_new_tokens": tokens}
    harness("run", "--submission", submission(DISTILGPT2, method, tasks=[task]))
    assert result("runs/mine/legs")["metrics"]["exact_match"]["value"] == 1


def test_the_end_of_a_chat_template_is_not_scored(tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder := save_model(tmp_path / "chatty"))
    tokenizer.chat_template = "{{ messages[0].content }}<a>{{ '\\n' }}"
    tokenizer.save_pretrained(folder)
    task = write_task("words", "completion", [{"context": f"It {verb}", "answers": ["good"]} for verb in ("is", "was")])
    harness("run", "--submission", submission(folder, {"name": "likelihood", "chat": True}, tasks=[task]))
    ids = tokenizer("It is<a>\ngood", return_tensors="pt").input_ids
    logits = transformers.AutoModelForCausalLM.from_pretrained(folder)(ids).logits
    expected = torch.log_softmax(logits[0, -2], -1)[ids[0, -1]].item()
    assert predictions("runs/mine/words")[0]["logprob"] == pytest.approx(expected, abs=1e-3)
