"""CUDA against the CPU. The models have real sizes and random weights, so these tests need no network."""

from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks.stand_ins import puzzles, save_stand_in
from harness.backends.local.backend import LocalBackend
from harness.backends.requests import Embed, Generate, Score, unwatched
from tests.toys import harness, local_model, predictions, result, submission, write

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]
ROWS = puzzles(40)


@pytest.fixture(scope="module", params=["gpt2", "llama"])
def decoder(request, tmp_path_factory):
    return save_stand_in(request.param, tmp_path_factory.mktemp(request.param))


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return save_stand_in("bert", tmp_path_factory.mktemp("bert"), num_hidden_layers=4)


def on_both(folder, request):
    return [LocalBackend(device).answer(local_model(folder), request, unwatched) for device in ("cuda", "cpu")]


def test_scores_and_embeddings_agree_with_the_cpu(decoder):
    scores = on_both(decoder, Score([(row["premise"], [f" {row['hypothesis']}", " Yes"]) for row in ROWS]))
    np.testing.assert_allclose(*scores, atol=1e-3)
    vectors = on_both(decoder, Embed([f"{row['premise']} {row['hypothesis']}" for row in ROWS]))
    np.testing.assert_allclose(*vectors, atol=1e-4)


@pytest.mark.parametrize("top_p", [None, 0.9])
def test_replies_agree_with_the_cpu(decoder, top_p):
    on_gpu, on_cpu = on_both(decoder, Generate([row["premise"] for row in ROWS[::8]], 12, top_p=top_p))
    assert all(on_gpu) and sum(map(str.__eq__, on_gpu, on_cpu)) >= len(on_cpu) - 1


def test_bfloat16_is_used_on_request(decoder, claims):
    for dtype in ("float32", "bfloat16"):
        harness("run", "--submission", submission({"name": str(decoder), "dtype": dtype}, name=dtype))
    exact, rough = ([row["score"] for row in predictions(f"runs/{name}/claims")] for name in ("float32", "bfloat16"))
    assert result("runs/bfloat16/claims")["device"].startswith("cuda")
    assert rough != exact and rough == pytest.approx(exact, abs=0.2)


def weights_of_two_runs(file, task, monkeypatch):
    for name in ("first", "second"):
        monkeypatch.setenv("HARNESS_CACHE", str(Path(f"cache-{name}").absolute()))
        harness("run", "--submission", file, "--task", task, "--out", name, "--device", "cuda")
        (log,) = result(f"{name}/mine/{Path(task).stem}")["training"]
        yield [(checkpoint["weights"], checkpoint["held_out_loss"]) for checkpoint in log["checkpoints"]]


def test_fine_tuning_learns_and_repeats_exactly(decoder, claims, monkeypatch):
    write("text.txt", "\n".join(row["premise"] for row in puzzles(300)[::4]))
    file = submission(decoder, training={"stage": "causal-lm", "corpus": "text.txt", "checkpoints": 2})
    first, second = weights_of_two_runs(file, claims, monkeypatch)
    assert first == second and first[1][1] < first[0][1] < 9


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_an_adapter_repeats_exactly(encoder, claims, reviews, monkeypatch, precision):
    stage = {"stage": "classification", "adapter": "seq_bn", "precision": precision, "batch_size": 8}
    first, second = weights_of_two_runs(submission(encoder, "classifier", training=stage), reviews, monkeypatch)
    assert first == second
