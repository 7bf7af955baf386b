"""The package in tests/plugin adds a kind, a method and a back end. It is really installed, and run from YAML."""

import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import ClassVar, Literal

import pytest
import yaml

from harness.api import load_results
from harness.backends.requests import Generate
from harness.kinds.base import KINDS, Task
from harness.kinds.metrics import Definition, accuracy
from harness.methods.base import METHODS, Method, Prepared
from harness.training.stages.base import STAGES
from harness.types import Answer
from tests.conftest import ROOT
from tests.toys import ANIMALS, harness, predictions, result, submission, write, write_csv

PLUGIN = ROOT / "tests/plugin"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    target = tmp_path_factory.mktemp("installed")
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", target, PLUGIN], check=True)
    return target


@pytest.fixture
def plugged(installed):
    shutil.copytree(installed, "installed")
    path = os.pathsep.join([str(Path("installed").absolute()), str(ROOT)])

    def call(*arguments, status=0):
        command = [sys.executable, "-m", "harness", *arguments]
        done = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    rows = [["question", "first", "second", "label"]]
    for number, (animal, other) in enumerate((one, two) for one in ANIMALS for two in ANIMALS if one != two):
        replies = [f"The {animal} is here.", f"The {other} is here."]
        label = "second" if number % 4 else "first"
        rows.append([f"Where is {animal} {number}?", *(replies if label == "first" else replies[::-1]), label])
    write_csv("replies.csv", rows)
    task = {"kind": "preference", "data": {"test": "replies.csv"}, "fields": {name: name for name in rows[0]}}
    write("replies.yaml", yaml.safe_dump(task))
    for name, width in [("wide", 4096), ("narrow", 1)]:
        model = {"backend": "word-counts", "name": "counts", "width": width}
        write(f"{name}.yaml", yaml.safe_dump({"model": model, "method": "nearest", "tasks": ["replies.yaml"]}))
    return call


def test_it_runs_from_yaml_to_the_page_and_the_gate_and_its_results_open_without_it(plugged):
    plugged("run", "--submission", "wide.yaml", "--submission", "narrow.yaml")
    wide = result("runs/wide/replies")
    assert {name: metric["value"] for name, metric in wide["metrics"].items()} == {"accuracy": 1, "picks_first": 0.25}
    assert (wide["chance"], wide["baselines"]["majority"]["accuracy"]["value"]) == (0.5, 0.75)
    assert "Picks first" in Path("runs/_pages/task.replies.html").read_text()
    assert "drop" in plugged("compare", "runs/wide", "runs/narrow", status=1)
    plugged("compare", "runs/narrow", "runs/wide")

    # This process does not have the plug-in.
    frame = load_results("runs").set_index(["submission", "metric"])
    assert frame.loc["wide", "picks_first"]["value"] == 0.25
    harness("leaderboard", "--results", "runs", "--out", "site")
    assert "1.000" in Path("site/_pages/task.replies.html").read_text()
    assert "preference" in harness("compare", "runs/wide", "runs/narrow", status=2).stderr
    assert "word-counts" in harness("run", "--submission", "wide.yaml", status=2).stderr


def test_its_keys_are_checked_and_a_change_to_its_code_is_not_hidden_by_the_cache(plugged):
    write("typo.yaml", Path("wide.yaml").read_text().replace("width", "widht"))
    assert re.search(r'typo.yaml.*unknown key "widht"; use "width"', plugged("validate", "typo.yaml", status=2))
    plugged("run", "--submission", "wide.yaml")
    method = Path("installed/harness_example/method.py")
    method.write_text(method.read_text().replace("[float(", "[-1 * float("))
    plugged("run", "--submission", "wide.yaml")
    assert all(row["prediction"] != row["label"] for row in predictions("runs/wide/replies"))
    assert "embedded:" in plugged("show", "replies.yaml", "--submission", "wide.yaml")
    write("installed/harness_example/kind.py", "this is no Python")
    assert "can't be loaded" in plugged("validate", "replies.yaml", status=2)
    plugged("leaderboard", "--results", "runs", "--out", "site")


class Guess(Method):
    """Its first variant answers at random, and its second reads the toy task's answer off the text."""

    REQUEST = Generate
    KINDS = ("verification",)
    name: Literal["guess"]

    @property
    def is_random(self):
        return True

    def variants(self, kind):
        return [{"way": "coin"}, {"way": "reading"}]

    def prepare(self, exam, counter, seed):
        coins = [Answer(random.Random(f"{seed} {item.id}").random() < 0.5) for item in exam.items]
        readings = [Answer("indoors" in item.texts["hypothesis"]) for item in exam.items]
        return Prepared(Generate(["A"], 1), lambda replies: [coins, readings])


def test_a_method_gets_each_seed_and_dev_chooses_among_its_variants(tiny, claims, monkeypatch):
    monkeypatch.setitem(METHODS.own, "guess", "tests.test_plugins:Guess")
    harness("run", "--submission", submission(tiny, "guess", seeds=[0, 1, 2]))
    assert result()["selected"] == {"way": "reading"}
    coins = [row for row in predictions(name="dev") if row["candidate"] == 0]
    assert len({tuple(row["prediction"] for row in coins if row["seed"] == seed) for seed in range(3)}) == 3


class Errors(Task):
    """A kind with only labels, and a metric where lower is better."""

    TEXTS, REQUIRED, PRIMARY, METHODS = ("text",), ("text", "label"), ("errors",), ("similarity", "likelihood")
    METRICS: ClassVar = {"errors": Definition(lambda *of: 1 - accuracy(*of), lower_is_better=True)}
    PROMPTS: ClassVar = {"likelihood": "{{ text }}"}
    kind: Literal["errors"]


def test_a_kinds_labels_are_its_options_and_its_faults_are_named(tiny, reviews, monkeypatch):
    monkeypatch.setitem(KINDS.own, "errors", "tests.test_plugins:Errors")
    write(reviews, Path(reviews).read_text().replace("classification", "errors"))
    run = ["run", "--submission", submission(tiny, tasks=[reviews])]
    harness(*run)
    wrong = [row["prediction"] != row["label"] for row in predictions("runs/mine/reviews")]
    assert result("runs/mine/reviews")["metrics"]["errors"]["value"] == pytest.approx(sum(wrong) / len(wrong))
    assert "lower is better" in Path("runs/_pages/task.reviews.html").read_text()
    monkeypatch.setattr(Errors, "METRICS", {"errors": Definition(lambda *of: 2 + accuracy(*of))})
    assert "floor=None" in harness(*run, status=1).stderr
    monkeypatch.setattr(Errors, "PROMPTS", {})
    assert "`PROMPTS`" in harness(*run, status=2).stderr


def test_the_example_stage_trains_as_causal_lm_does_on_lower_case_text(tiny, claims, monkeypatch):
    monkeypatch.setitem(STAGES.own, "lower-case-lm", "tests.plugin.stage:LowerCaseLM")
    text = " ".join(f"See The {animal.title()} Run." for animal in ANIMALS * 4)
    for name, stage, corpus in [("own", "lower-case-lm", text), ("plain", "causal-lm", text.lower())]:
        training = {"stage": stage, "corpus": write(f"{name}.txt", corpus), "block_size": 16}
        harness("run", "--submission", submission(tiny, name=name, training=training))
    assert predictions("runs/own/claims") == predictions("runs/plain/claims")


@pytest.mark.parametrize("name", ["harness_example/kind", "harness_example/method", "harness_example/backend", "stage"])
def test_contributing_shows_these_very_files(name):
    assert (PLUGIN / f"{name}.py").read_text() in (ROOT / "CONTRIBUTING.md").read_text()
