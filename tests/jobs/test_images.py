"""Which image `--container` picks, and what it asks of the engine. A stand-in takes Podman's place."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from safetensors.numpy import save_file

from harness.jobs.options import Container, Options
from harness.runs import run
from harness.submissions.loading import load_submission, load_tasks
from tests.conftest import ROOT
from tests.toys import harness, result, submission, write

# It has only the images that it was told to build, each with its variant as its id, and runs a worker on the host.
PODMAN = """
import os, sys
from pathlib import Path

folder, words = Path(__file__).parent, sys.argv[1:]
with (folder / "calls").open("a") as calls:
    print(*words, file=calls)

def values(option):
    pairs = zip(words, words[1:])
    return dict(value.split("=", 1) for name, value in pairs if name == option and "=" in value)

def record(tag):
    return folder / tag.replace("/", "_")

if words[0] == "build":
    record(words[words.index("-t") + 1]).write_text(values("--build-arg")["VARIANT"])
elif words[0] == "run":
    command = [sys.executable, "-m", "harness", *words[words.index("worker") :]]
    os.execve(sys.executable, command, os.environ | values("--env"))
elif words[0] == "image" and record(words[-1]).exists():
    print(record(words[-1]).read_text())
elif words[0] != "version":
    sys.exit(1)
"""


@pytest.fixture(autouse=True)
def calls(isolated, monkeypatch):
    program = Path(write(".engine/podman", f"#!{sys.executable}\n{PODMAN}")).absolute()
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent), prepend=os.pathsep)
    monkeypatch.setenv("HARNESS_ENGINE", "podman")
    return program.with_name("calls")


def image_for(reference):
    loaded, options = load_submission(reference), Options(device="cpu", container=Container())
    (cache,) = run._by_image([run.Report(loaded, load_tasks(loaded, ()))], options)
    return cache.image


def test_training_by_a_plain_name_needs_the_extra_and_each_image_is_built_once(bert, reviews, calls):
    def training(*stages):
        return submission(bert, "classifier", tasks=[reviews], training=list(stages))

    write("text.txt", "the cat is good .")
    whole, masked = {"stage": "classification"}, {"stage": "masked-lm", "corpus": "text.txt"}
    assert image_for(training(whole)) == image_for(training(masked, whole)) == "plain"
    assert image_for(training(whole | {"adapter": "seq_bn"})) == "adapters"
    assert image_for(training(masked | {"adapter": "lora[r=4]"}, whole)) == "adapters"
    assert sum(line.startswith("build") for line in calls.read_text().splitlines()) == 2


@pytest.mark.parametrize(("training", "variant"), [({}, "plain"), ({"adapter": "seq_bn"}, "adapters")])
def test_a_tasks_judge_counts(bert, training, variant):
    write("why.csv", "text,label,why\nthe cat,good,it is\n")
    task = {
        "kind": "explanation",
        "data": dict.fromkeys(["train", "dev", "test"], "why.csv"),
        "fields": {"text": "text", "label": "label", "explanations": "why"},
        "judge": {"model": str(bert), "training": training},
    }
    assert image_for(submission(bert, "probe", tasks=[write("why.yaml", yaml.safe_dump(task))])) == variant


@pytest.mark.parametrize(
    ("config", "variant"), [({"model_name": None}, "adapters"), ({"peft_type": "LORA"}, "plain"), ([], "plain")]
)
def test_a_ready_adapter_gets_the_image_of_its_library(tiny, claims, config, variant):
    """The last one is damaged, and is left for the plan to refuse."""
    write("adapter/adapter_config.json", json.dumps(config))
    save_file({"weight": np.zeros(1)}, "adapter/adapter_model.safetensors")
    model = {"name": str(tiny), "adapter": "adapter"}
    assert image_for(submission(model)) == variant
    assert image_for(submission(tiny, {"name": "likelihood", "imagination": {"model": model}})) == variant


@pytest.mark.adapters
def test_each_submission_of_a_run_gets_its_own_image(bert, reviews):
    for name, own in {"head": {"trains": "head"}, "adapter": {"adapter": "seq_bn"}}.items():
        submission(bert, "classifier", name, tasks=[reviews], training={"stage": "classification", "epochs": 1} | own)
    harness("run", "--submission", ".", "--container", "--device", "cpu")
    assert [result(f"runs/{name}/reviews")["image"] for name in ("head", "adapter")] == ["plain", "adapters"]
    assert [len(list(Path("cache/images", name).glob("jobs/train-*"))) for name in ("plain", "adapters")] == [1, 1]


def test_training_passes_to_the_image_of_an_upgrade_but_not_from_a_strangers(tiny, claims, calls, capfd):
    write("text.txt", "the cat is good . " * 100)
    file = submission(tiny, training={"stage": "causal-lm", "corpus": "text.txt", "block_size": 16})

    def trains_in(image_id, *options):
        for record in calls.parent.glob("localhost_*"):
            record.write_text(image_id)
        outcome = harness("run", "--submission", file, "--container", "--device", "cpu", *options)
        return bool(re.search(r"train causal-lm: \S+ tokens in", outcome.stderr + capfd.readouterr().err))

    write(".engine/localhost_other", "")
    assert trains_in("other", "--image", "localhost/other")
    assert trains_in("first")
    assert not trains_in("upgraded")
    assert result()["image"] == "upgraded"


def test_an_image_that_is_not_there_is_named(tiny, claims, calls):
    outcome = harness("run", "--submission", submission(tiny), "--image", "localhost/absent", status=2)
    assert "has no image localhost/absent" in outcome.stderr and "build" not in calls.read_text()


def test_the_tests_of_containers_pull_and_build_nothing_without_a_base_image(calls, monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    words = ["-m", "pytest", "-m", "container", "-p", "no:cacheprovider", "--basetemp", Path("inner").absolute()]
    done = subprocess.run(
        [sys.executable, *words, ROOT / "tests/jobs/test_containers.py"], capture_output=True, text=True
    )
    assert done.returncode == 0 and " skipped" in done.stdout, done.stdout
    assert {line.rpartition(" ")[0] for line in calls.read_text().splitlines()} == {"image exists"}
