"""harness installed away from the checkout. Its dependencies come from the environment that runs the tests."""

import ast
import os
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.conftest import ROOT
from tests.toys import harness, result


def call(*command, **more):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **more)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_installed(source, name, *options):
    target = Path("installed").absolute()
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--target", target, source)
    environment = os.environ | {"PYTHONPATH": str(target)}
    where = call(sys.executable, "-c", "from harness.files import shipped_root; print(shipped_root())", env=environment)
    assert Path(where.strip()).is_relative_to(target)
    assert "characters" in call(target / "bin/harness", "validate", "quickstart", env=environment)
    call(target / "bin/harness", "run", "--submission", name, *options, env=environment)
    assert "GPT-2 on subtitles" in Path("runs/index.html").read_text()
    return [result(file.parent) for file in Path("runs", name).glob("*/result.json")]


def test_every_package_that_harness_imports_is_declared():
    """One that only arrives with another package can go missing in that package's next release."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    lines = [*project["dependencies"], *extras["adapters"], *extras["ray"]]
    declared = {canonicalize_name(Requirement(line).name) for line in lines}
    declared.add("pydantic-core")  # It is a part of pydantic, which pins it.
    imported = set()
    for file in (ROOT / "harness").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                imported.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    providers = packages_distributions()
    for module in imported - sys.stdlib_module_names - {"harness"}:
        assert declared.intersection(map(canonicalize_name, providers.get(module, [module]))), module


def test_a_wheel_holds_the_shipped_files_and_runs():
    call(sys.executable, "-m", "build", "--outdir", "dist", ROOT)
    results = run_installed(next(Path("dist").glob("*.whl")), "distilgpt2-likelihood", "--limit", "12")
    assert [(each["status"], each["n"]) for each in results] == [("complete", 12)] * 2
    assert next(Path("dist").glob("*.whl")).stat().st_size < 30e6 and not list(Path("installed").rglob("dev.jsonl*"))
    environment = os.environ | {"PYTHONPATH": str(Path("installed").absolute())}
    call("installed/bin/harness", "leaderboard", "--out", "site", env=environment)
    assert Path("site/index.html").read_text().count("<tr") == (ROOT / "leaderboard/index.html").read_text().count(
        "<tr"
    )


@pytest.mark.slow
def test_the_whole_quickstart_from_a_git_url_gives_the_published_scores():
    ignored = shutil.ignore_patterns(".*", "__pycache__", "build", "dist")
    repository = shutil.copytree(ROOT, Path("repository").absolute(), ignore=ignored)
    for command in ("init", "add .", "-c user.name=test -c user.email=test@localhost commit -m test"):
        call("git", *command.split(), cwd=repository)
    for each in run_installed(f"git+{repository.as_uri()}", "quickstart"):
        published = result(ROOT / "leaderboard/results/quickstart" / each["task"]["name"])
        assert each["fingerprint"] == published["fingerprint"]
        score, expected = (one["metrics"][each["task"]["primary"]]["value"] for one in (each, published))
        assert score == pytest.approx(expected, abs=5e-3)
    assert "is better on agreement" in harness("compare", "runs/quickstart/_control", "runs/quickstart").stdout
