"""Small models, tasks and submissions, and the command line in this process."""

import csv
import json
import textwrap
from pathlib import Path

import yaml
from click.testing import CliRunner

from harness.cli import main
from harness.tasks.dataset import load_dataset
from harness.tasks.loading import load_task

DISTILGPT2 = "distilbert/distilgpt2"
ANIMALS = ["cat", "dog", "owl", "fox", "hen", "cow", "pig", "bee", "ant", "elk", "yak", "ram"]


def harness(*arguments, status=0):
    outcome = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert outcome.exit_code == status, outcome.output
    return outcome


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return str(path)


def write_csv(name, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def claim_rows(animals, prefix):
    return [["id", "premise", "hypothesis", "label"]] + [
        [f"{prefix}{n}{label}", f"The {animal} sleeps in the barn.", f"The {animal} is {state}.", label]
        for n, animal in enumerate(animals)
        for state, label in [("indoors", "yes"), ("flying", "no")]
    ]


def write_claims(dev=True):
    write_csv("dev.csv", claim_rows(ANIMALS[:7], "d"))
    write_csv("test.csv", claim_rows(ANIMALS[7:], "t"))
    data = {"dev": {"path": "dev.csv"}} if dev else {}
    fields = {name: name for name in ("id", "premise", "hypothesis", "label")}
    task = {"kind": "verification", "data": data | {"test": {"path": "test.csv"}}, "fields": fields}
    return write("claims.yaml", yaml.safe_dump(task))


def submission(model, method="likelihood", name="mine", **more):
    model = model if isinstance(model, dict) else {"name": str(model)}
    return write(f"{name}.yaml", yaml.safe_dump({"model": model, "method": method, "tasks": ["claims.yaml"]} | more))


def dataset(task):
    return load_dataset(load_task(str(task)))


def result(folder="runs/mine/claims"):
    return json.loads(Path(folder, "result.json").read_text())


def predictions(folder="runs/mine/claims", name="predictions"):
    return [json.loads(line) for line in Path(folder, f"{name}.jsonl").read_text().splitlines()]


def snapshot(folder):
    return {
        file.relative_to(folder).as_posix(): file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()
    }


def save_model(folder, seed=0, head="GPT2LMHeadModel", **settings):
    import torch
    import transformers

    torch.manual_seed(seed)
    small = {"n_layer": 2, "n_embd": 16, "n_head": 2, "n_positions": 256, "initializer_range": 0.3}
    getattr(transformers, head)(transformers.GPT2Config(**small | settings)).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(DISTILGPT2).save_pretrained(folder)
    return folder


def save_bert(folder, seed=0, head="BertForPreTraining", **settings):
    """A small random BERT whose vocabulary is that of the toy tasks."""
    import torch
    import transformers

    words = "[PAD] [UNK] [CLS] [SEP] [MASK] . , the a is in see run rest so good bad sleeps barn indoors flying"
    vocabulary = write(f"{folder}/vocab.txt", "\n".join([*words.split(), *ANIMALS]))
    tokenizer = transformers.BertTokenizerFast(vocabulary, model_max_length=32)
    torch.manual_seed(seed)
    small = {"num_hidden_layers": 2, "hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 48}
    small |= {"vocab_size": len(tokenizer), "max_position_embeddings": 32, "initializer_range": 0.2}
    model = getattr(transformers, head)(transformers.BertConfig(**small | settings))
    if hasattr(model, "cls"):
        torch.nn.init.normal_(model.cls.predictions.bias)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def review_rows(animals):
    return [
        [f"the {animal} is {'so ' * length}{mood} .", mood]
        for animal in animals
        for length in range(3)
        for mood in ("good", "bad")
    ]


def write_reviews():
    """A task that a small model can learn. One test review is longer than the toy BERT's window."""
    parts = {"train": ANIMALS[:8], "dev": ANIMALS[8:10], "test": ANIMALS[10:]}
    for name, animals in parts.items():
        long = [["the cat is good , " * 20 + "good", "good"]] * (name != "dev")
        write_csv(f"{name}.csv", [["text", "label"], *review_rows(animals), *long])
    task = {"kind": "classification", "fields": {"text": "text", "label": "label"}, "labels": ["good", "bad"]}
    return write("reviews.yaml", yaml.safe_dump(task | {"data": {name: f"{name}.csv" for name in parts}}))


def local_model(name):
    from harness.backends.local.source import resolve
    from harness.backends.local.spec import LocalSpec

    return resolve(LocalSpec(backend="transformers", name=str(name)))
