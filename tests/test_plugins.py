"""The package in tests/plugin adds a kind, a method and a back end. It is really installed, and run from YAML."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from harness.api import load_results
from harness.training.stages.base import STAGES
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
