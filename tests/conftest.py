import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from harness.backends.local.adapters.files import has_adapters_library
from tests import toys

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("HARNESS_DATA", ROOT.parent / "shared" / "data")).absolute()

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """CI has all that a test can need, except a GPU."""
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome, report.longrepr = "failed", f"a test may not be skipped in CI: {report.longrepr}"
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """Each change of model collects garbage, which need not go through the libraries and all earlier tests again."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True, scope="module")
def thawed():
    """The models that a file's tests shared can then be collected."""
    yield
    gc.unfreeze()


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own folder and cache, no key, and no published results beside its own."""
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "HARNESS_", "FORCE_COLOR"))]:
        if not name.startswith("HARNESS_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.delenv("ACCELERATE_MIXED_PRECISION", raising=False)  # A Trainer leaves it set for all later ones.
    monkeypatch.setenv("HARNESS_BUILD_OPTIONS", "--pull=never")  # No test contacts a registry.
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("harness.files.published_results", lambda: tmp_path / "nothing-published")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def real_data(isolated, monkeypatch):
    if not DATA.is_dir():
        pytest.skip("needs the real data sets in the folder that HARNESS_DATA names")
    monkeypatch.setenv("HARNESS_DATA", str(DATA))
    return DATA


def pytest_collection_modifyitems(items):
    for item in items:
        if "real_data" in item.fixturenames:
            item.add_marker("data")
        if item.get_closest_marker("adapters") and not has_adapters_library():
            item.add_marker(pytest.mark.skip(reason="needs the adapters library"))


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a small random GPT-2 with the real tokenizer."""
    return toys.save_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    return toys.save_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture
def reviews(isolated):
    return toys.write_reviews()


@pytest.fixture
def claims(isolated):
    return toys.write_claims()
