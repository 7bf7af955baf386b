"""A stress set borrows the train and dev splits of another task."""

from pathlib import Path

import pytest
import yaml

from tests.toys import ANIMALS, dataset, harness, predictions, result, submission, write, write_csv

TRAINING = {"stage": "classification", "epochs": 2, "learning_rate": 1e-2}


def stress(**changes):
    write_csv("stress.csv", [["text", "label"], *([f"so the {animal} is so good .", "good"] for animal in ANIMALS)])
    task = yaml.safe_load(Path("reviews.yaml").read_text()) | {
        "data": {"test": "stress.csv"},
        "train_on": "reviews.yaml",
    }
    return write("stress.yaml", yaml.safe_dump(task | changes))


def test_one_training_serves_both_tasks_and_the_result_is_published_and_compared(bert, reviews):
    harness("run", "--submission", submission(bert, "classifier", tasks=[reviews, stress()], training=TRAINING))
    assert len(list(Path("cache/jobs").glob("train-*"))) == 1
    rows, found = predictions("runs/mine/stress"), result("runs/mine/stress")
    assert found["metrics"]["accuracy"]["value"] == sum(row["prediction"] == "good" for row in rows) / len(ANIMALS)
    assert found["training"] == result("runs/mine/reviews")["training"]
    harness("publish", "runs/mine", "--task", reviews, "--task", "stress.yaml")
    assert "stress" in harness("compare", "runs/mine", "leaderboard/results/mine", "--exact").stdout


def test_the_fingerprint_follows_the_borrowed_splits_and_not_the_lenders_test(reviews):
    before = dataset(stress()).fingerprint
    for name, is_same in [("test", True), ("train", False)]:
        write(f"{name}.csv", Path(f"{name}.csv").read_text() + "the yak is so so bad .,bad\n")
        assert (dataset("stress.yaml").fingerprint == before) == is_same


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train_on": "stress.yaml"}, "has `train_on` too"),
        ({"train_on": "absent.yaml"}, "there is no file"),
        ({"labels": ["good", "poor"]}, "another kind, language or labels"),
        ({"data": {"test": "stress.csv", "dev": "dev.csv"}}, "own dev"),
        ({"primary": "balanced_accuracy"}, "primary: accuracy"),
    ],
)
def test_what_cant_be_borrowed_is_named(reviews, changes, message):
    assert message in harness("validate", stress(**changes), status=2).output
