"""Each kind's scores equal lm-eval's, item by item, and GPT-2's equal its published ones."""

import math

import pytest
from lm_eval import simple_evaluate
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager

from tests.kinds.tasks import PAIRS, QUIZ, TEXTS, write_task
from tests.toys import ANIMALS, DISTILGPT2, harness, predictions, result, submission


@pytest.fixture(autouse=True)
def no_counting(monkeypatch):
    monkeypatch.setattr("datasets.config.HF_UPDATE_DOWNLOAD_COUNTS", False)


def both(model, task, output_type, metrics, tmp_path, **config):
    """Our metrics and predictions, and lm-eval's metrics and samples, on the task's file of rows."""
    harness("run", "--submission", submission(model, tasks=[task]))
    config |= {
        "task": "toy",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": "toy.jsonl"}, "cache_dir": str(tmp_path / "datasets")},
        "test_split": "test",
        "output_type": output_type,
        "metric_list": [{"metric": metric} for metric in metrics],
    }
    manager = TaskManager(include_defaults=False)
    theirs = simple_evaluate(HFLM(str(model), device="cpu"), tasks=[config], task_manager=manager, bootstrap_iters=0)
    ours = {name: metric["value"] for name, metric in result("runs/mine/toy")["metrics"].items()}
    figures = {name.partition(",")[0]: value for name, value in theirs["results"]["toy"].items()}
    return ours, predictions("runs/mine/toy"), figures, theirs["samples"]["toy"]


def scores_of(sample):
    return [score for score, _ in sample["filtered_resps"]]


def test_text(tiny, tmp_path):
    rows = [*TEXTS, {"text": "Zoë zei “hoi”. " * 60 + "Klaar."}]  # The last is over twice as long as the window.
    task, config = write_task("toy", "text", rows), {"doc_to_text": "", "doc_to_target": "text"}
    ours, lines, theirs, samples = both(
        tiny, task, "loglikelihood_rolling", ["bits_per_byte", "word_perplexity"], tmp_path, **config
    )
    expected = [sample["bits_per_byte"] for sample in samples]
    assert [line["logprob"] for line in lines] == pytest.approx([logprob for logprob, _ in expected], abs=1e-3)
    assert [line["bytes"] for line in lines] == [size for _, size in expected]
    assert ours == pytest.approx({name: theirs[name] for name in ("bits_per_byte", "word_perplexity")}, rel=1e-4)
    assert set(result("runs/mine/toy")["counts"].values()) == {0}


def test_pairs(tiny, tmp_path):
    config = {"doc_to_text": "", "doc_to_target": 0, "doc_to_choice": "{{[good, bad]}}", "target_delimiter": ""}
    task = write_task("toy", "pairs", PAIRS)
    ours, lines, theirs, samples = both(tiny, task, "multiple_choice", ["acc"], tmp_path, **config)
    for line, sample in zip(lines, samples, strict=True):
        assert line["scores"] == pytest.approx(scores_of(sample), abs=1e-3)
    shares = [1 / (1 + math.exp(bad - good)) for good, bad in map(scores_of, samples)]
    assert ours == pytest.approx({"accuracy": theirs["acc"], "probability": sum(shares) / len(shares)}, abs=1e-4)


def test_completion(tmp_path):
    rows = [
        {"context": "The United States of", "answers": "America"},
        {"context": "The United States of", "answers": "America's cats"},
        {"context": "Zoë Quixley met Zoë Quixley, and Zoë Quixley met Zoë", "answers": "Quixley"},
        {"context": "The cat sat on the", "answers": "moon"},
    ]
    task, config = write_task("toy", "completion", rows), {"doc_to_text": "context", "doc_to_target": " {{answers}}"}
    ours, lines, theirs, samples = both(DISTILGPT2, task, "loglikelihood", ["acc", "perplexity"], tmp_path, **config)
    logprobs = [sample["perplexity"] for sample in samples]
    assert [line["logprob"] for line in lines] == pytest.approx(logprobs, abs=1e-3)
    assert [line["prediction"] for line in lines] == [bool(sample["acc"]) for sample in samples]
    bits = -sum(logprobs) / math.log(2) / len(" America America's cats Quixley moon")
    expected = {"accuracy": theirs["acc"], "perplexity": theirs["perplexity"], "bits_per_byte": bits}
    assert ours == pytest.approx(expected, rel=1e-3) and 0 < ours["accuracy"] < 1


def test_choice(tiny, tmp_path):
    task = write_task("toy", "choice", QUIZ, extra_metrics=["accuracy_pmi"])
    config = {"doc_to_text": "context", "doc_to_target": "label", "doc_to_choice": "choices"}
    metrics = ["acc", "acc_norm", "acc_mutual_info"]
    ours, lines, theirs, samples = both(tiny, task, "multiple_choice", metrics, tmp_path, **config)
    right, shares = [], []
    for line, sample, row in zip(lines, samples, QUIZ, strict=True):
        scores = scores_of(sample)[:3]
        assert line["scores"] == pytest.approx(scores, abs=1e-3)
        assert line["values"]["accuracy_pmi"] == sample["acc_mutual_info"]
        right.append(scores[row["label"]])
        shares.append(math.exp(right[-1]) / sum(map(math.exp, scores)))
    expected = dict(zip(["accuracy", "accuracy_norm", "accuracy_pmi"], map(theirs.get, metrics), strict=True))
    expected["bits_per_byte"] = -sum(right) / math.log(2) / (4 * len(" in the barn away Zoë knows".encode()))
    assert ours == pytest.approx(expected | {"probability": sum(shares) / len(shares)}, abs=1e-4)


def test_choice_with_a_suffix(tiny, tmp_path):
    rows = [
        {"context": f"The {animal} hid since", "choices": ["it", "Zoë Quixley"], "suffix": "was shy.", "label": n % 2}
        for n, animal in enumerate(ANIMALS)
    ]
    config = {
        "doc_to_text": lambda doc: doc["label"],
        "doc_to_target": "suffix",
        "doc_to_choice": lambda doc: [f"{doc['context']} {option}" for option in doc["choices"]],
    }
    task = write_task("toy", "choice", rows)
    ours, lines, theirs, samples = both(tiny, task, "multiple_choice", ["acc"], tmp_path, **config)
    for line, sample in zip(lines, samples, strict=True):
        assert line["scores"] == pytest.approx(scores_of(sample), abs=1e-3) and line["bytes"] == len(" was shy.")
    assert ours["accuracy"] == ours["accuracy_norm"] == theirs["acc"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "published"),
    [
        ("lambada", {"accuracy": (0.3256, 0.001), "perplexity": (40.06, 0.1)}),
        ("piqa", {"accuracy": (0.6289, 0.003)}),
        ("arc-easy", {"accuracy": (0.4381, 0.003)}),
        ("winogrande", {"accuracy": (0.5162, 0.003)}),
    ],
)
def test_gpt2_gives_its_published_figures(task, published, real_data):
    harness("run", "--submission", "gpt2-likelihood", "--task", task)
    metrics = result(f"runs/gpt2-likelihood/{task}")["metrics"]
    for name, (value, tolerance) in published.items():
        assert metrics[name]["value"] == pytest.approx(value, abs=tolerance)
