"""Stored results stay current only while their submission hashes as it did."""

import pytest

from harness.data.corpus import content_hash
from harness.methods.likelihood import Likelihood
from harness.results.store import read_submission
from harness.runs.resolve import resolve_submission
from harness.submissions.loading import load_submissions
from harness.types import Grants
from tests.conftest import ROOT

# The hashes of the corpora that `harness cothought` made for published results. Making one again takes ten minutes.
MADE = {"lassysmall.jsonl": "71a461a249fbc1a9a62da3e1d18a98bb60315e3da7bfdf703b72379ad67a26b5"}


@pytest.mark.parametrize("folder", sorted((ROOT / "leaderboard/results").iterdir()), ids=lambda folder: folder.name)
def test_a_shipped_submission_has_the_key_of_its_published_results(folder, real_data, monkeypatch):
    stored = {each.result.submission.key for each in read_submission(folder).values()}
    (own,) = (each for each in load_submissions(folder.name.partition(".")[0]) if each.name == folder.name)
    monkeypatch.setattr("harness.training.job.content_hash", lambda each: MADE.get(each.find) or content_hash(each))
    assert stored == {resolve_submission(own, (), Grants()).key}


def test_a_new_key_changes_no_hash_until_it_is_set():
    class Later(Likelihood):
        fresh: int = 1

    before = Likelihood(name="likelihood").hashed()
    assert Later(name="likelihood").hashed() == Later(name="likelihood", fresh=1).hashed() == before
    assert Later(name="likelihood", fresh=2).hashed() != before
