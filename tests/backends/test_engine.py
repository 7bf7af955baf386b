"""The engine against one plain forward pass a text."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from harness.backends.local.backend import LocalBackend
from harness.backends.local.devices import Budget, choose_device
from harness.backends.local.engine.onednn import speed_up
from harness.backends.local.engine.scoring import Engine
from harness.backends.local.profile import profile_of
from harness.backends.local.tokenizer import load_tokenizer
from harness.backends.requests import Classify, Embed, Generate, Score, unwatched
from harness.errors import HarnessError, InputError
from tests.toys import DISTILGPT2, local_model, save_model

SMALL = {"vocab_size": 64, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "pad_token_id": 0}
LLAMA = {"intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8, "max_position_embeddings": 128}
ARCHITECTURES = {
    "gpt2": {},
    "llama": LLAMA,
    "qwen2": LLAMA,
    "mistral": LLAMA | {"sliding_window": 12},
    "mixtral": LLAMA | {"num_local_experts": 3},
    "gemma2": LLAMA | {"sliding_window": 12, "final_logit_softcapping": 2.0},
    "cohere": LLAMA,
    "phi3": LLAMA
    | {
        "original_max_position_embeddings": 24,
        "rope_scaling": {"type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4},
    },
    "gpt_neox": {"intermediate_size": 48},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]], "num_layers": 2, "window_size": 12},
    "gptj": {"rotary_dim": 4},
    "opt": {"ffn_dim": 48, "word_embed_proj_dim": 32, "init_std": 0.2},
    "bloom": {},
    "mpt": {},
    "falcon": {"alibi": True},
    "mamba": {"state_size": 4},
    "rwkv": {},
}


@cache
def pair(name, budget=11):
    """A random model as transformers builds it, and the engine on a copy."""
    config = transformers.AutoConfig.for_model(name, **SMALL | ARCHITECTURES[name] | {"initializer_range": 0.2})
    models = []
    for _ in range(2):
        torch.manual_seed(0)
        models.append(transformers.AutoModelForCausalLM.from_config(config).eval())
    speed_up(models[1])
    return models[0], Engine(models[1], profile_of(config, 10**12), Budget(budget))


@torch.no_grad()
def plain_logprob(model, context, option):
    ids = torch.tensor([[*context, *option]])
    logprobs = model(input_ids=ids[:, :-1]).logits[0].log_softmax(-1)
    return logprobs.gather(1, ids[0, 1:, None])[len(context) - 1 :].sum().item()


def sums(engine, continuations):
    return [total for total, _ in engine.logprobs(continuations)]


def branching(rng):
    def tokens(count):
        return tuple(rng.integers(1, 64, count).tolist())

    stem = tokens(5)
    contexts = [stem[:1], stem, stem + tokens(3), stem + tokens(30), tokens(17), tokens(17)]
    return [(context, tokens(length)) for context in contexts for length in (1, 2, 5)] + [(stem[:2], stem[2:])] * 2


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_any_causal_model_is_scored_and_embedded_as_a_plain_pass_would(name):
    model, engine = pair(name)
    continuations = branching(np.random.default_rng(0))
    assert sums(engine, continuations) == pytest.approx([plain_logprob(model, *c) for c in continuations], abs=1e-3)
    sequences = [context + option for context, option in continuations]
    with torch.no_grad():
        expected = [model.base_model(input_ids=torch.tensor([sequence]))[0][0, -1].numpy() for sequence in sequences]
    np.testing.assert_allclose(engine.embed(sequences), expected, atol=1e-4)


def test_sharing_is_used_where_it_is_exact_and_only_there():
    assert all(pair(name)[1].shares for name in ("gpt2", "llama", "qwen2", "gpt_neox", "mistral"))
    assert not any(pair(name)[1].shares for name in ("bloom", "mpt", "falcon", "mamba", "rwkv"))


def test_a_model_that_magnifies_rounding_shares_and_is_as_near_to_float64_as_its_plain_passes():
    name, rng = "EleutherAI/pythia-70m", np.random.default_rng(0)
    plain, model = (transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32) for _ in range(2))
    speed_up(model)
    engine, continuations = Engine(model, profile_of(model.config, 10**12)), branching(rng)
    assert engine.shares and engine.pads
    rounded = np.array([plain_logprob(plain, *each) for each in continuations])
    exact = np.array([plain_logprob(plain.double(), *each) for each in continuations])
    assert np.abs(sums(engine, continuations) - exact).mean() < 3 * np.abs(rounded - exact).mean()


TOKENS = st.lists(st.integers(1, 3), min_size=1, max_size=7).map(tuple)


@given(st.lists(st.tuples(TOKENS, TOKENS), min_size=1, max_size=8), st.sampled_from([1, 3, 16, 500]))
def test_scores_depend_on_neither_neighbours_nor_the_batch_size(continuations, budget):
    model, engine = pair("gpt2", budget)
    assert sums(engine, continuations) == pytest.approx([plain_logprob(model, *c) for c in continuations], abs=1e-4)


def test_each_shared_prefix_is_computed_once_and_the_output_layer_only_where_read():
    _, engine = pair("gpt2", 12)
    engine.logprobs([((1,), (2,))])  # It tries its ways on the first text.
    read, projected = [], []
    engine.model.transformer.wte.register_forward_hook(lambda layer, inputs, out: read.append(inputs[0].numel()))
    engine.model.lm_head.register_forward_hook(lambda layer, inputs, out: projected.append(out.shape[-2]))
    engine.logprobs([(tuple(range(1, 31)), (40 + option, 50)) for option in range(7)])
    assert (sum(read), sum(projected)) == (30 + 7, 1 + 7)


def test_the_batch_is_halved_when_memory_runs_out():
    model, engine = pair("llama", 64)
    engine.logprobs([((1,), (2,))])

    def run_out(layer, inputs):
        if inputs[0].shape[:2].numel() > 9:
            raise torch.OutOfMemoryError

    engine.model.model.layers[1].register_forward_pre_hook(run_out)
    continuations = branching(np.random.default_rng(1))
    assert sums(engine, continuations) == pytest.approx([plain_logprob(model, *c) for c in continuations], abs=1e-3)
    assert engine.budget.tokens == 8


@cache
def backend(device="cpu"):
    return LocalBackend(device)


def ask(name, request, device="cpu"):
    return backend(device).answer(local_model(name), request, unwatched)


@pytest.mark.parametrize(
    ("context", "option", "expected"),
    [
        ("The cat sat on the", " mat", -5.6265),
        ("Answer: ", "yes", -7.6360),
        ("Answer:", " yes", -7.6360),
        ("", "The cat sleeps.", -25.4597),
    ],
)
def test_known_log_probabilities_alone_and_beside_a_long_text(context, option, expected):
    for others in ([], [("A much longer text. " * 40, [" It ends."])]):
        assert ask(DISTILGPT2, Score([(context, [option]), *others]))[0] == pytest.approx([expected], abs=1e-3)


@pytest.mark.parametrize(("context", "option"), [("Ans", "wer"), ("I am walk", "ing home"), ("Très ", "élevé")])
def test_every_character_of_a_continuation_is_scored(context, option):
    tokenizer = load_tokenizer(local_model(DISTILGPT2))
    ((given, scored),) = tokenizer.continuations(Score([(context, [option])]))
    assert tokenizer.decode(scored).endswith(option)
    assert tokenizer.decode(given + scored) == context + option


TEXTS = ["A dog runs. It follows that it moves.", "A dog runs. It does not follow that it moves.", "This is logical"]


def similarity(vectors):
    unit = np.array(vectors, np.float64) / np.linalg.norm(np.array(vectors, np.float64), axis=1, keepdims=True)
    return (unit[0] - unit[1]) @ unit[2]


@pytest.mark.parametrize(
    "name",
    [
        DISTILGPT2,
        "sentence-transformers/all-MiniLM-L6-v2",
        "google/flan-t5-small",
        "EleutherAI/pythia-70m",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
    ],
)
@torch.no_grad()
def test_real_models_give_the_similarity_score_of_plain_passes(name):
    model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    body = model.get_encoder() if "t5" in name else model
    states = [body(input_ids=tokenizer(text, return_tensors="pt").input_ids)[0][0] for text in TEXTS]
    expected = [(state.mean(0) if "t5" in name or "Mini" in name else state[-1]).numpy() for state in states]
    assert similarity(ask(name, Embed(TEXTS))) == pytest.approx(similarity(expected), abs=5e-6)


@torch.no_grad()
def test_an_encoder_decoder_scores_options_as_its_own_loss_does():
    name, questions = (
        "google/flan-t5-small",
        [("Is snow white?", [" yes", " not at all"]), ("Name a fruit, please.", [" apple"])],
    )
    model, tokenizer = (
        transformers.AutoModelForSeq2SeqLM.from_pretrained(name),
        transformers.AutoTokenizer.from_pretrained(name),
    )
    for (context, options), sums in zip(questions, ask(name, Score(questions)), strict=True):
        for option, found in zip(options, sums, strict=True):
            labels = tokenizer(option.strip(), add_special_tokens=False, return_tensors="pt").input_ids
            loss = model(**tokenizer(context, return_tensors="pt"), labels=labels).loss
            assert found == pytest.approx(-loss.item() * labels.shape[1], abs=1e-3)


def test_a_gpt2_classification_head_reads_the_last_real_token(tmp_path):
    folder = save_model(tmp_path / "head", head="GPT2ForSequenceClassification")
    texts = ["Short!", "A rather longer text, which needs more tokens than the other."]
    model, tokenizer = (
        transformers.AutoModelForSequenceClassification.from_pretrained(folder),
        load_tokenizer(local_model(folder)),
    )
    alone = [model(torch.tensor(tokenizer.encode([text]))).logits[0].detach().numpy() for text in texts]
    np.testing.assert_allclose(ask(folder, Classify([(text, None) for text in texts])), alone, atol=1e-5)


def test_missing_weights_and_broken_weights_give_no_score(tmp_path):
    with pytest.raises(InputError, match="would be random"):
        ask(save_model(tmp_path / "body", head="GPT2Model", tie_word_embeddings=False), Score([("a", [" b"])]))
    model = transformers.AutoModelForCausalLM.from_pretrained(save_model(tmp_path / "broken"))
    model.transformer.ln_f.weight.data[0] = torch.nan
    model.save_pretrained(tmp_path / "broken")
    with pytest.raises(HarnessError, match="not a number"):
        ask(tmp_path / "broken", Score([("a", [" b"])]))


PROMPTS = ["Once upon a time", "Hi", "Imagine the scenario 'A dog runs along the beach with a stick.'", "1, 2, 3,"]


@pytest.mark.parametrize("name", [DISTILGPT2, "google/flan-t5-small"])
def test_greedy_replies_are_those_of_transformers_own_loop(name):
    loader = transformers.AutoModelForSeq2SeqLM if "t5" in name else transformers.AutoModelForCausalLM
    model, tokenizer = loader.from_pretrained(name), transformers.AutoTokenizer.from_pretrained(name)
    expected = []
    for prompt in PROMPTS:
        inputs = tokenizer(prompt, return_tensors="pt")
        tokens = model.generate(**inputs, max_new_tokens=8, do_sample=False)[
            0, 0 if "t5" in name else inputs.input_ids.shape[1] :
        ]
        expected.append(tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False))
    assert ask(name, Generate(PROMPTS, 8)) == expected


def test_a_sample_depends_on_its_prompt_and_seed_and_not_on_its_batch():
    def sample(prompts, seed=0):
        return ask(DISTILGPT2, Generate(prompts, 20, top_p=0.9, seed=seed, is_finished=lambda text: "." in text))

    together = sample(PROMPTS)
    assert together == [sample([prompt])[0] for prompt in PROMPTS] == sample(PROMPTS[::-1])[::-1]
    assert len(set(map(len, together))) > 1 and sample(PROMPTS, seed=1) != together


@pytest.mark.parametrize("shared", [0, 3000])
def test_passes_are_full_at_a_gpus_budget_also_under_one_long_prompt(shared):
    config = transformers.AutoConfig.for_model("llama", **SMALL | LLAMA | {"max_position_embeddings": 4096})
    model, rng, sizes = transformers.AutoModelForCausalLM.from_config(config).eval(), np.random.default_rng(0), []
    engine = Engine(model, profile_of(config, 10**12), Budget(2048, stretch=256))
    engine.logprobs([((1,), (2,))])
    prompt = tuple(rng.integers(1, 64, shared).tolist())
    continuations = [(prompt + tuple(rng.integers(1, 64, 30).tolist()), (7, 8)) for _ in range(150)]
    with model.get_input_embeddings().register_forward_hook(lambda _, given, __: sizes.append(given[0].numel())):
        found = sums(engine, continuations)
    assert len(sizes) > 2 and min(sizes[:-1]) > 2040 and max(sizes) <= 2048
    assert sum(sizes) < shared + 150 * 31
    assert found[-1] == pytest.approx(plain_logprob(model, *continuations[-1]), abs=1e-3)


def test_logits_that_are_made_in_parts_give_plain_scores(monkeypatch):
    monkeypatch.setattr("harness.backends.local.engine.scoring._REUSED_BYTES", 0)
    model, engine = pair("gpt2", 500)
    continuations = [((1,), tuple(np.random.default_rng(seed).integers(1, 64, 50).tolist())) for seed in range(3)]
    assert sums(engine, continuations) == pytest.approx([plain_logprob(model, *c) for c in continuations], abs=1e-3)


def test_a_gpus_budget_follows_its_free_memory(monkeypatch):
    model = SimpleNamespace(device=torch.device("cuda"), config=transformers.GPT2Config())

    def budget(gigabytes):
        monkeypatch.setattr("harness.backends.local.devices.free_memory", lambda device: gigabytes * 10**9)
        return Budget.of(model)

    assert (budget(80).tokens, budget(80).rows(10**7)) == (32768, 1024)
    assert 1000 < budget(4).tokens < 4000 and budget(4).rows(10**7) == 133


def test_sampling_draws_from_the_nucleus_in_proportion():
    from harness.backends.local.engine.sampling import next_tokens

    chances = torch.full((600,), 0.07 / 597)
    chances[[3, 300, 599]] = torch.tensor([0.5, 0.28, 0.15])
    drawn = next_tokens(chances.log().expand(5000, -1), 0.9, [np.random.default_rng(n) for n in range(5000)])
    tokens, counts = drawn.unique(return_counts=True)
    assert tokens.tolist() == [3, 300, 599]
    assert (counts / 5000).tolist() == pytest.approx([0.5 / 0.93, 0.28 / 0.93, 0.15 / 0.93], abs=0.02)


@pytest.mark.parametrize("name", ["gpt2", "llama", "mistral"])
@pytest.mark.parametrize("as_on_a_gpu", [False, True])
def test_rows_side_by_side_give_plain_scores(name, as_on_a_gpu, monkeypatch):
    if as_on_a_gpu:
        monkeypatch.setattr(Engine, "_attends_by_row", False)
        monkeypatch.setattr(Engine, "_plain_head", None)
    model, engine = pair(name)
    rng = np.random.default_rng(1)
    continuations = [(context[:5], option) for _ in range(16) for context, option in branching(rng)]
    rows = []
    engine = Engine(engine.model, engine.profile, Budget(21, stretch=7))
    with engine.model.get_input_embeddings().register_forward_hook(lambda _, given, __: rows.append(len(given[0]))):
        found = sums(engine, continuations)
    assert engine.shares and max(rows) > 1 and engine.last_mlp is not None
    assert found == pytest.approx([plain_logprob(model, *each) for each in continuations], abs=1e-3)


def test_cublas_is_set_up_for_training_before_anything_is_scored_on_cuda(monkeypatch):
    environment = {}
    monkeypatch.setattr("os.environ", environment)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert choose_device("auto").type == "cuda" and environment == {"CUBLAS_WORKSPACE_CONFIG": ":4096:8"}


def test_a_short_text_is_not_scaled_as_the_end_of_llama_4s_first_chunk_is():
    own = {"intermediate_size_mlp": 8, "num_local_experts": 2, "no_rope_layers": [1, 0], "initializer_range": 0.2}
    scaling = {"attention_chunk_size": 64, "floor_scale": 64, "attn_scale": 0.5}
    config = transformers.AutoConfig.for_model("llama4_text", **SMALL | LLAMA | own | scaling)
    torch.manual_seed(0)
    model, rng = transformers.AutoModelForCausalLM.from_config(config).eval(), np.random.default_rng(0)
    engine = Engine(model, profile_of(config, 10**12), Budget(200, stretch=16))
    continuations = [(tuple(rng.integers(1, 64, size).tolist()), (3, 4)) for size in (20, 40, 55, 61, 62, 63, 70)]
    assert sums(engine, continuations) == pytest.approx([plain_logprob(model, *c) for c in continuations], abs=1e-3)
