"""What people's folders really hold: each is scored as it was saved, or is refused."""

import json
import shutil
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from harness import allocator
from harness.backends.local.backend import LocalBackend
from harness.backends.local.tokenizer import load_tokenizer
from harness.backends.requests import Embed, Score, unwatched
from harness.errors import InputError
from tests.toys import harness, local_model, predictions, result, save_model, submission

QUESTION = Score([("The owl is", [" asleep", " flying"])])


def ask(folder, request=QUESTION):
    return LocalBackend("cpu").answer(local_model(Path(folder).absolute()), request, unwatched)


def change(file, **settings):
    Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | settings))


def scores(model, **more):
    harness("run", "--submission", submission(model, **more))
    return [row["score"] for row in predictions()]


def test_layers_that_the_configuration_leaves_out_are_not_dropped():
    change(save_model(Path("model"), n_layer=3) / "config.json", n_layer=2)
    with pytest.raises(InputError, match=r"holds the weight transformer\.h\.2\."):
        ask("model")


@pytest.mark.parametrize(
    ("head", "name"),
    [
        ("GPT2LMHeadModel", "lm_head.bias"),
        ("GPT2LMHeadModel", "transformer.soft_prompt.weight"),
        ("GPT2LMHeadModel", "transformer.h.0.attn.c_proj.weight_scale"),
        ("GPT2LMHeadModel", "transformer.h.0.gate"),
        ("GPT2Model", "final_proj.weight"),
    ],
)
def test_a_weight_that_the_model_has_no_place_for_is_not_dropped(head, name):
    add_weights(save_model(Path("model"), head=head), name)
    for request in [QUESTION] if "lm_head" in name else [QUESTION, Embed(["owl"])]:
        with pytest.raises(InputError, match=f"holds the weight {name}"):
            ask("model", request)


def add_weights(folder, *names):
    weights = load_file(folder / "model.safetensors") | {name: torch.ones(16) for name in names}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def test_another_head_and_the_masks_of_older_files_may_be_left_over(tiny):
    add_weights(save_model(Path("model")), "v_head.weight", "transformer.h.0.attn.masked_bias")
    assert ask("model") == ask(save_model(Path("plain")))


@pytest.mark.parametrize("setting", [{"return_dict": False}, {"torchscript": True}], ids=str)
def test_the_form_of_a_models_outputs_changes_no_score(setting):
    change(save_model(Path("model")) / "config.json", **setting)
    assert ask("model") == ask(save_model(Path("plain")))


@pytest.mark.parametrize("pickled", [False, True])
def test_a_head_of_its_own_is_kept_though_the_configuration_ties_it(pickled):
    expected = ask(save_model(Path("model"), tie_word_embeddings=False))
    shutil.copytree("model", "tied")
    change("tied/config.json", tie_word_embeddings=True)
    if pickled:
        torch.save(load_file("tied/model.safetensors"), "tied/pytorch_model.bin")
        Path("tied/model.safetensors").unlink()
    assert ask("tied") == expected


def test_shards_beside_an_older_single_file_are_refused():
    model = transformers.AutoModelForCausalLM.from_pretrained(save_model(Path("model")))
    model.save_pretrained("shards", max_shard_size="1MB")
    shutil.copytree("shards", "model", dirs_exist_ok=True)
    with pytest.raises(InputError, match="also shards"):
        ask("model")


def test_a_folder_without_a_tokenizer_is_refused(tiny):
    shutil.copytree(tiny, "model", ignore=shutil.ignore_patterns("*token*", "vocab*", "merges*"))
    with pytest.raises(InputError, match="can't read the configuration and tokenizer"):
        ask("model")


def with_added_words(base, folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    model = transformers.AutoModelForCausalLM.from_pretrained(base)
    tokenizer.add_tokens(["sleeps in the barn", "The owl"])
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model.save_pretrained(folder)
    return tokenizer


def test_a_checkpoint_is_read_with_its_own_tokenizer_and_refused_if_it_lost_that(tiny, claims):
    tokenizer = with_added_words(tiny, "out/checkpoint-1")
    model = {"name": str(tiny), "checkpoints": "out/checkpoint-*"}
    assert "save its own tokenizer" in harness("run", "--submission", submission(model), status=2).output
    tokenizer.save_pretrained("out/checkpoint-1")
    assert scores(model) == scores("./out/checkpoint-1") != scores(tiny)


def test_a_checkpoint_without_a_tokenizer_has_its_own_window(tiny, claims):
    save_model(Path("whole"), n_positions=24)
    shutil.copytree("whole", "bare", ignore=shutil.ignore_patterns("*token*", "vocab*", "merges*"))
    assert scores("./whole") == scores({"name": str(tiny), "checkpoints": "bare"})
    assert result()["counts"]["truncated"]


def test_each_seed_of_an_untrained_model_has_its_own_weights(tiny, claims):
    untrained = {"name": str(tiny), "pretrained": False}
    three = np.reshape(scores(untrained, seeds=[0, 1, 2]), (3, -1))
    assert len({tuple(row) for row in three}) == 3
    assert scores(untrained, seeds=[1]) == three[1].tolist()
    assert result()["one_sample"]


def test_a_model_that_is_trained_from_random_weights_says_so(tiny, claims):
    Path("text.txt").write_text("The owl sleeps. " * 40)
    training = {"stage": "causal-lm", "corpus": "text.txt", "block_size": 16}
    scores({"name": str(tiny), "pretrained": False}, training=training, seeds=[0, 1])
    first, second = result()["training"]
    assert first["initial_held_out_loss"] != second["initial_held_out_loss"]
    assert result()["submission"]["regime"] == "trained from scratch"


TEXTS = ["the cat is good .", " The OWL is so so so bad , see the owl run . "]


def sentence_model(base, pooling, *more, **settings):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    body = modules.Transformer(str(base))
    body.tokenizer.pad_token = body.tokenizer.pad_token or body.tokenizer.eos_token
    pooled = modules.Pooling(body.get_embedding_dimension(), pooling)
    torch.manual_seed(0)
    built = {
        "dense": lambda: modules.Dense(pooled.get_embedding_dimension(), 8),
        "normalize": modules.Normalize,
        "layer norm": lambda: modules.LayerNorm(pooled.get_embedding_dimension()),
    }
    SentenceTransformer(modules=[body, pooled, *(built[name]() for name in more)], device="cpu", **settings).save(
        "model"
    )
    return SentenceTransformer("model", device="cpu")


@pytest.mark.parametrize(
    ("base", "pooling", "more", "settings"),
    [
        ("bert", "cls", [], {}),
        ("bert", ("max", "mean_sqrt_len_tokens"), ["normalize", "dense"], {}),
        ("bert", "mean", ["dense"], {"prompts": {"query": "see "}, "default_prompt_name": "query"}),
        ("tiny", "weightedmean", [], {}),
        ("tiny", "lasttoken", ["normalize"], {}),
    ],
)
def test_a_folder_of_sentence_transformers_gives_its_embeddings(request, base, pooling, more, settings):
    expected = sentence_model(request.getfixturevalue(base), pooling, *more, **settings).encode(TEXTS)
    np.testing.assert_allclose(ask("model", Embed(TEXTS)), expected, atol=1e-4)


def test_pooling_as_older_folders_write_it_counts_and_changes_the_models_identity(bert):
    expected = sentence_model(bert, "cls").encode(TEXTS)
    Path("model/1_Pooling/config.json").write_text('{"pooling_mode_mean_tokens": true}')
    before = local_model(Path("model").absolute())
    Path("model/1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    assert local_model(Path("model").absolute()).key != before.key
    np.testing.assert_allclose(ask("model", Embed(TEXTS)), expected, atol=1e-4)


def test_a_module_that_is_not_known_is_refused(bert):
    sentence_model(bert, "cls", "layer norm")
    with pytest.raises(InputError, match="2_LayerNorm"):
        ask("model", Embed(TEXTS))


def test_a_hub_model_of_sentence_transformers_keeps_to_its_own_length():
    tokenizer = load_tokenizer(local_model("sentence-transformers/all-MiniLM-L6-v2"))
    assert tokenizer.fits(Embed(["word " * 254])) and not tokenizer.fits(Embed(["word " * 255]))


def test_the_last_model_is_freed_although_the_libraries_are_never_collected(tiny, bert):
    allocator.own_process()
    allocator.freeze_libraries.cache_clear()
    backend, request = LocalBackend("cpu"), Embed(["the cat"])
    backend.answer(local_model(tiny), request, unwatched)
    first = weakref.ref(backend.engine(local_model(tiny), request.HEAD).model)
    LocalBackend("cpu")
    backend.answer(local_model(bert), request, unwatched)
    assert first() is None
