from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from harness.backends.local.tokenizer import load_tokenizer
from harness.backends.requests import unwatched
from harness.errors import InputError
from harness.training import loop
from harness.training.stages.causal_lm import CausalLM, NextToken
from harness.training.stages.text import make_blocks
from tests.toys import ANIMALS, local_model, save_model, write


@pytest.fixture(autouse=True)
def corpus(isolated):
    for animal in ANIMALS[:10]:
        write(f"stories/{animal}.txt", f"See the {animal} run, see the {animal} rest. " * 4)


def stage(**changes):
    return CausalLM(**{"stage": "causal-lm", "corpus": "stories", "block_size": 32, "checkpoints": 3} | changes)


def train(model, recipe, folder, seed=0, watch=unwatched, device="cpu"):
    tokenizer = load_tokenizer(local_model(model))
    blocks = make_blocks(recipe, tokenizer, seed)
    Path(folder).mkdir(exist_ok=True)
    return loop.train(recipe, local_model(model), blocks, (), seed, Path(folder), torch.device(device), watch), blocks


def test_whole_documents_are_held_out_and_no_token_is_lost_or_padding(tiny):
    tokenizer = load_tokenizer(local_model(tiny))
    blocks = make_blocks(stage(), tokenizer, 0)
    seen, held = (tokenizer.decode(np.concatenate(part).tolist()) for part in (blocks.train, blocks.held_out))
    assert sorted(seen.count(f" {animal} ") for animal in ANIMALS[:10]) == [0] * 2 + [8] * 8
    assert all((f" {animal} " in seen) != (f" {animal} " in held) for animal in ANIMALS[:10])
    assert (np.concatenate(blocks.train) == tokenizer.raw.eos_token_id).sum() == 8


def test_a_recipe_that_the_model_or_corpus_cant_meet_is_refused(tiny):
    tokenizer = load_tokenizer(local_model(tiny))
    with pytest.raises(InputError, match="window"):
        make_blocks(stage(block_size=512), tokenizer, 0)
    with pytest.raises(InputError, match="too few"):
        make_blocks(stage(checkpoints=99), tokenizer, 0)


def test_training_gives_the_weights_and_losses_of_a_plain_loop(tmp_path):
    start = save_model(tmp_path / "start", resid_pdrop=0, embd_pdrop=0, attn_pdrop=0, initializer_range=0.05)
    recipe = stage(learning_rate=0.01, weight_decay=0.1)
    log, blocks = train(start, recipe, "trained")
    model = transformers.AutoModelForCausalLM.from_pretrained(start)
    groups = [{"params": [p], "weight_decay": 0.1 * (p.dim() > 1)} for p in model.parameters()]
    optimizer = torch.optim.AdamW(groups)
    batches = [[blocks.train[index] for index in batch] for batch in NextToken(blocks).batches(2, 0, 0)]

    def loss(of, parts):
        ids = [torch.tensor(block[None]).long() for block in parts]
        return sum(of(x, labels=x).loss * (x.shape[1] - 1) for x in ids) / sum(x.shape[1] - 1 for x in ids)

    for step, batch in enumerate(batches):
        for group in optimizer.param_groups:
            group["lr"] = 0.01 * (1 - step / len(batches))
        loss(model, batch).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    saved = transformers.AutoModelForCausalLM.from_pretrained(Path("trained", log.checkpoints[-1].name))
    expected = loss(model, blocks.held_out).item()
    assert [log.checkpoints[-1].held_out_loss, loss(saved, blocks.held_out).item()] == pytest.approx(
        [expected] * 2, abs=1e-4
    )
    assert expected < log.initial_held_out_loss - 0.3 and len(log.checkpoints) == 3


def test_an_interrupted_training_goes_on_to_the_weights_of_an_unbroken_one(tiny):
    totals = []

    @contextmanager
    def watch(total, unit):
        def advance(amount):
            if len(totals) == 1 and Path("broken/unfinished/state.pt").exists():
                raise KeyboardInterrupt

        totals.append(total)
        yield advance

    with pytest.raises(KeyboardInterrupt):
        train(tiny, stage(), "broken", watch=watch)
    logs = [
        train(tiny, stage(), "broken", watch=watch),
        train(tiny, stage(), "whole"),
        train(tiny, stage(), "other", seed=1),
    ]
    resumed, whole, other = ([checkpoint.weights for checkpoint in log.checkpoints] for log, _ in logs)
    assert resumed == whole != other and totals[1] < totals[0]
