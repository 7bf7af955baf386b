"""Whole texts, greedy continuations and chats, against plain passes of a decoder."""

import json
import shutil

import pytest
import tokenizers
import torch
import transformers

from harness.backends.local.backend import LocalBackend
from harness.backends.local.tokenizer import load_tokenizer
from harness.backends.requests import Greedy, Score, ScoreTexts, unwatched
from tests.toys import DISTILGPT2, harness, local_model, predictions, save_model, submission

CHAT = "{% for m in messages %}User: {{ m.content }}\n{% endfor %}{% if add_generation_prompt %}Bot>{% endif %}"


def ask(name, request):
    return LocalBackend("cpu").answer(local_model(name), request, unwatched)


@pytest.mark.parametrize("adds_start", [False, True])
def test_a_text_of_any_length_has_each_token_scored_once_after_one_start_token(tmp_path, adds_start):
    folder = save_model(tmp_path / "short", n_positions=8)
    model, raw = transformers.AutoModelForCausalLM.from_pretrained(folder), load_tokenizer(local_model(DISTILGPT2)).raw
    if adds_start:
        inner = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        inner.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 50256)])
        transformers.PreTrainedTokenizerFast(tokenizer_object=inner, bos_token=raw.bos_token).save_pretrained(folder)
    texts = [" ".join("abcdefghijklmnopqrst"[:count]) for count in (1, 8, 9, 16, 20, 0)]

    @torch.no_grad()
    def plain(text):
        ids, total = [raw.bos_token_id, *raw(text).input_ids], 0
        for place in range(1, len(ids)):
            last = min(-(-place // 8) * 8, len(ids) - 1)
            total += model(torch.tensor([ids[max(last - 8, 0) : place]])).logits[0, -1].log_softmax(-1)[ids[place]]
        return float(total)

    found = ask(folder, ScoreTexts(texts))
    assert found == pytest.approx(list(map(plain, texts)), abs=1e-3)
    assert found[:2] == pytest.approx(ask(folder, Score([("", texts[:2])]))[0], abs=1e-4)
    assert load_tokenizer(local_model(folder)).fits(ScoreTexts(texts))
    assert ask(folder, ScoreTexts([""])) == [0]


def test_paragraphs_get_lm_evals_rolling_likelihood(real_data):
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    articles = json.loads((real_data / "xquad" / "xquad.en.json").read_bytes())["data"]
    texts = [paragraph["context"] for paragraph in articles[0]["paragraphs"][:2]]
    requests = [Instance("loglikelihood_rolling", {}, (text,), 0) for text in texts]
    expected = HFLM(DISTILGPT2, device="cpu").loglikelihood_rolling(requests)
    assert ask(DISTILGPT2, ScoreTexts(texts)) == pytest.approx(expected, abs=1e-3)


def test_a_continuation_is_greedy_only_if_each_of_its_tokens_is():
    (scores,) = ask(DISTILGPT2, Score([("The President of the United", [" States", " States banana", " Kingdom"])]))
    assert [isinstance(score, Greedy) for score in scores] == [True, False, False]


def save_chatty(tiny):
    raw = transformers.AutoTokenizer.from_pretrained(tiny)
    raw.chat_template = CHAT
    raw.save_pretrained(shutil.copytree(tiny, "chatty"))


def test_likelihood_uses_the_chat_template_only_when_told_to_and_needs_one(tiny, claims):
    save_chatty(tiny)
    methods = {"plain": {}, "chat": {"chat": True}}
    for name, keys in methods.items():
        harness("run", "--submission", submission("chatty", {"name": "likelihood", **keys}, name))
    harness("run", "--submission", submission(tiny))
    assert predictions() == predictions("runs/plain/claims") != predictions("runs/chat/claims")
    refused = harness("run", "--submission", submission(tiny, {"name": "likelihood", "chat": True}), status=2)
    assert "no chat template" in refused.output


def test_a_chat_puts_the_context_in_the_users_turn_and_counts_towards_the_window(tiny):
    save_chatty(tiny)
    questions, written = [("Is it so?", [" Yes", " No"])], [("User: Is it so?\nBot>", ["Yes", "No"])]
    assert ask("chatty", Score(questions, chat=True)) == ask(tiny, Score(written))
    assert ask("chatty", Score(questions)) == ask(tiny, Score(questions)) != ask(tiny, Score(written))
    tokenizer, full = load_tokenizer(local_model("chatty")), [(" a" * 256, [" b"])]
    assert tokenizer.lines(Score(questions, chat=True)) == Score(written).lines()
    assert tokenizer.fits(Score(full)) and not tokenizer.fits(Score(full, chat=True))
