"""Folders that either version of transformers saved, against the plain forward pass of that version."""

import json
import os
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from harness.backends.local.backend import LocalBackend
from harness.backends.local.source import resolve_adapter
from harness.backends.local.tokenizer import load_tokenizer
from harness.backends.local.versions import RUNS_5, TRANSLATED
from harness.backends.requests import Classify, Score, unwatched
from harness.errors import InputError
from harness.specs.repository import Repository
from tests import saved_models as saved
from tests.toys import local_model

RUNNING = 5 if RUNS_5 else 4
USUAL = saved.cells(everything=False)
REFUSED = {
    (5, 4): {"gemma3": "architecture gemma3_text"},
    (4, 5): {
        "bert with relative positions": "`position_embedding_type`",
        "gpt2 scaled by layer": "`scale_attn`",
        "llama with a base that 4 ignores": "`rope_scaling`",
    },
}
"""For the version that saved and the one that runs, the cells that are refused, and why."""


@pytest.fixture(scope="session")
def saved_by(tmp_path_factory):
    @cache
    def folder(version, *options):
        root = tmp_path_factory.mktemp(f"saved-by-{version}")
        if version == RUNNING:
            saved.save_all(root, bool(options))
        elif python := os.environ.get(f"HARNESS_TEST_PYTHON_{version}"):
            subprocess.run(
                [python, "-m", "tests.saved_models", root, *options], cwd=Path(__file__).parents[2], check=True
            )
        else:
            pytest.skip(f"needs a Python with transformers {version} in HARNESS_TEST_PYTHON_{version}")
        return root

    return folder


def answer(folder, kind):
    model = local_model(folder / "model")
    if (folder / "adapter").is_dir():
        model = model.adapted(resolve_adapter(Repository(name=str(folder / "adapter")), model))
    is_encoder = kind in saved.ENCODERS
    request = (
        Classify([(saved.CONTEXT, o) for o in saved.OPTIONS]) if is_encoder else Score([(saved.CONTEXT, saved.OPTIONS)])
    )
    reply = LocalBackend("cpu").answer(model, request, unwatched)
    return reply if is_encoder else reply[0]


def check(folder, kind, version):
    if reason := REFUSED.get((version, RUNNING), {}).get(folder.name):
        with pytest.raises(InputError, match=reason):
            answer(folder, kind)
    else:
        np.testing.assert_allclose(answer(folder, kind), json.loads((folder / "expected.json").read_text()), atol=1e-3)


@pytest.mark.parametrize("name", USUAL)
@pytest.mark.parametrize("version", [4, 5])
def test_a_model_gives_the_scores_that_it_gave_when_it_was_saved(saved_by, version, name):
    check(saved_by(version) / name, USUAL[name][0], version)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(saved.cells(True).keys() - USUAL.keys()))
@pytest.mark.parametrize("version", [4, 5])
def test_so_does_every_other_combination(saved_by, version, name):
    check(saved_by(version, "--all") / name, saved.cells(everything=True)[name][0], version)


def test_every_architecture_that_is_translated_is_compared():
    assert set(TRANSLATED) == {*saved.FAMILIES, *saved.RELATIVES}


@pytest.mark.parametrize("name", saved.TOKENIZER_CELLS)
@pytest.mark.parametrize("version", [4, 5])
def test_a_tokenizer_gives_the_tokens_that_it_gave_when_it_was_saved(saved_by, version, name, tmp_path):
    folder = saved_by(version) / "tokenizers" / name
    expected = json.loads((folder / "expected.json").read_text())
    tokenizer = load_tokenizer(local_model(folder))
    # A recipe saves the tokenizer again with each checkpoint.
    tokenizer.raw.save_pretrained(tmp_path / "again")
    (tmp_path / "again" / "config.json").write_bytes((folder / "config.json").read_bytes())
    for each in (tokenizer, load_tokenizer(local_model(tmp_path / "again"))):
        assert each.pairs(Classify([(text, "And so on.") for text in saved.ODD_TEXTS]), None) == expected["pairs"]
        assert each.raw.chat_template == expected["chat"]
        assert [each.raw.bos_token_id, each.raw.eos_token_id] == expected["ends"]


@pytest.mark.adapters
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"rope_parameters": {"rope_type": "proportional", "rope_theta": 50}}, "rope_parameters"),
        ({"rope_parameters": {"full_attention": {"rope_type": "default", "rope_theta": 50}}}, "rope_parameters"),
        ({"is_causal": False}, "is_causal"),
        ({"per_layer_config": {"0": {"intermediate_size": 8}}}, "per_layer_config"),
        ({"transformers_version": "5.99.0", "a_later_setting": 2}, "a_later_setting"),
    ],
)
def test_what_version_4_cannot_honour_is_refused_with_the_fix(saved_by, change, reason):
    config = json.loads((saved_by(5) / "llama, tied" / "model" / "config.json").read_text())
    Path("config.json").write_text(json.dumps(config | change))
    with pytest.raises(InputError, match=f"can't honour its.*{reason}.*pip install 'transformers>=5'"):
        load_tokenizer(local_model(Path.cwd()))
