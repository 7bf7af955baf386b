"""Controls, studies, curves and templates, through the command."""

import json
import shutil
from pathlib import Path
from statistics import fmean

import pytest
import yaml

import harness as package
from harness.results.store import read_record
from tests.servers import serving_api
from tests.toys import ANIMALS, harness, predictions, result, save_bert, save_model, submission, write, write_csv

pytestmark = pytest.mark.usefixtures("claims")
RECIPE = {"stage": "causal-lm", "corpus": "stories.txt", "block_size": 16, "epochs": 2, "learning_rate": 0.01}
TEMPLATES = ["{{ premise }} So: {{ hypothesis }}", "{{ hypothesis }}?", "Q: {{ premise }} {{ hypothesis }} A:"]


@pytest.fixture(autouse=True)
def stories(isolated):
    write("stories.txt", "\n".join(f"see the {animal} run , see the {animal} rest ." for animal in ANIMALS * 2))
    write_csv("texts.csv", [["text"], *([f"rest , {animal} , and see the {animal} run"] for animal in ANIMALS)])
    write("texts.yaml", "kind: text\ndata: {test: texts.csv}\nfields: {text: text}")


def run(file, *options, status=0):
    return harness("run", "--submission", file, *options, status=status)


def scores(folder):
    return [row.get("score", row.get("logprob")) for row in predictions(folder)]


def test_a_recipe_is_compared_with_its_base_model_whose_work_is_shared(tiny):
    file = submission(tiny, training=RECIPE, tasks=["claims.yaml", "texts.yaml"])
    assert "control: predict texts test" in run(file, "--dry-run").stdout
    said = " ".join(run(file).stdout.split())
    assert (
        "jobs: 3, of which cached: 3" in run(submission(tiny, name="base", tasks=["claims.yaml", "texts.yaml"])).output
    )
    for task in ("claims", "texts"):
        assert scores(f"runs/mine/_control/{task}") == scores(f"runs/base/{task}") != scores(f"runs/mine/{task}")
        assert result(f"runs/mine/{task}")["control"]["key"] == result(f"runs/base/{task}")["submission"]["key"]
    assert not Path("runs/base/_control").exists()
    comparison = package.compare("runs/mine/_control", "runs/mine")
    assert {row.task: row.verdict for row in comparison.tasks}["texts"] == "gain"
    assert " ".join(comparison.text.split()) in said
    assert set(package.load_results("runs").submission) == {"mine", "base"}
    assert set(package.run(file).submission) == {"mine"}


def test_a_rate_of_almost_nothing_changes_nothing(tiny):
    run(submission(tiny, training=RECIPE | {"learning_rate": 1e-12}, tasks=["claims.yaml", "texts.yaml"]))
    assert {row.verdict for row in package.compare("runs/mine/_control", "runs/mine").tasks} == {"no detectable change"}


def test_against_names_another_control_or_none(tiny):
    other = submission(save_model("other", seed=1), name="other")
    run(submission(tiny, against=other))
    run(other)
    assert scores("runs/mine/_control/claims") == scores("runs/other/claims")
    assert result()["control"]["title"] == "other" and result()["submission"]["spec"]["against"] == "./other.yaml"
    run(submission(tiny, training=RECIPE, against=None))
    assert result()["control"] is None and not Path("runs/mine/_control/claims/result.json").exists()
    assert "there is no file" in run(submission(tiny, against="nothing.yaml"), status=2).output


def test_imagination_is_compared_with_the_same_without_it(tiny):
    method = {"name": "likelihood", "imagination": {"sentences": 1, "max_new_tokens": 4}}
    run(submission(tiny, method, tasks=["claims.yaml", "texts.yaml"]))
    run(submission(tiny, name="plain"))
    assert scores("runs/mine/_control/claims") == scores("runs/plain/claims")
    assert result("runs/mine/texts")["control"]["left_out"] == "the change plays no part in this task"


def test_checkpoints_are_compared_with_the_model_that_they_came_from(tiny):
    for step in (1, 2):
        save_model(f"out/checkpoint-{step}00", seed=step)
    run(submission({"name": str(tiny), "checkpoints": "out/*"}, curve=True))
    run(submission(tiny, name="base"))
    assert scores("runs/mine/_control/claims") == scores("runs/base/claims")
    assert [point["step"] for point in result()["curve"]] == [0, 100, 200]


def test_a_recipe_that_ends_in_classification_is_compared_with_that_stage_alone(bert, reviews):
    lora = {"adapter": {"peft": "lora", "r": 2}}
    classify, fill = {"stage": "classification", "epochs": 1}, RECIPE | {"stage": "masked-lm"}
    run(submission(bert, "classifier", training=[fill | lora, classify], tasks=[reviews]))
    said = run(submission(bert, "classifier", "alone", training=classify | lora, tasks=[reviews])).output
    control, alone = result("runs/mine/_control/reviews"), result("runs/alone/reviews")
    assert control["submission"]["key"] == alone["submission"]["key"]
    assert "no comparison with the base model on reviews" in said and "no classification head" not in said
    (checkpoint,) = alone["training"][0]["checkpoints"]
    assert f"step {checkpoint['step']} has the best F1 on dev, {checkpoint['held_out_f1']:.2f}"[:-1] in said
    assert result("runs/alone/reviews")["control"]["left_out"] == "it can't answer the task"
    headless = submission(bert, "classifier", "headless", tasks=[reviews])
    named = submission(bert, "classifier", "alone", training=classify | lora, tasks=[reviews], against=str(headless))
    assert "no classification head" in run(named).output


def test_a_control_that_is_broken_or_costs_money_is_left_out_and_fails_nothing(tiny):
    broken = Path(shutil.copytree(tiny, "broken"))
    (broken / "model.safetensors").write_bytes(b"\0" * 100)
    for control in (submission(broken, name="other"), write("faulty.yaml", "model: x\nmethod: nothing")):
        assert "is left out" in run(submission(tiny, against=control)).output
        assert result()["status"] == "complete" and result()["control"]["left_out"]
    with serving_api(lambda request: (500, {})) as server:
        model = {"backend": "openai", "name": "m", "base_url": server.url, "prices": {"input": 1, "output": 1}}
        said = run(submission(tiny, against=submission(model, "answer", "paid"))).stdout
    assert not server.seen and "costs money" in said


def test_each_arm_is_a_submission_that_is_compared_with_the_first(tiny):
    arms = {"slow": None, "fast": {"training": {"learning_rate": 0.05}}, "none": {"training": None, "title": "Bare"}}
    keys = {"model": str(tiny), "method": "likelihood", "training": RECIPE, "seeds": [0, 1], "tasks": ["texts.yaml"]}
    study = write("rates.yaml", yaml.safe_dump(keys | {"arms": arms}, sort_keys=False))
    harness("validate", study)
    run(study)
    alone = submission(tiny, training=RECIPE | {"learning_rate": 0.05}, seeds=[0, 1], tasks=["texts.yaml"])
    assert "To do: 0 of" in run(alone, "--dry-run").stdout
    first, second, third = (result(f"runs/rates.{arm}/texts") for arm in arms)
    assert first["control"] is None and second["control"]["title"] == 'the arm "slow"'
    assert [each["submission"]["title"] for each in (second, third)] == ["rates: fast", "Bare"]
    assert third["submission"]["arms"] == ["rates.slow", "rates.fast", "rates.none"] and not third["training"]
    assert scores("runs/rates.none/_control/texts") == scores("runs/rates.slow/texts")
    write(study, Path(study).read_text() + "colour: red")
    run(study, status=2)
    assert result("runs/rates.fast/texts")["status"] == "failed"


@pytest.mark.parametrize(
    ("arms", "message"),
    [
        ("[a, b]", "give 2 to 64 names"),
        ("{a: {}}", "give 2 to 64 names"),
        ("{a: {}, A: {}}", "another letter case"),
        ("{a: {}, b: fast}", "arms.b: write the keys"),
        ("{a: {}, b: {seeds: [1]}}", "arms.b.seeds: all arms share"),
        ("{a: {}, b: {method: {shot: 1}}}", 'mine.yaml:4: method.shot: unknown key "shot"'),
        ("{a: {}, ../b: {}}", "can't name a folder"),
    ],
)
def test_faulty_arms_are_refused(tiny, arms, message):
    file = write("mine.yaml", f"model: {tiny}\nmethod: likelihood\ntasks: [claims.yaml]\narms: {arms}")
    assert message in " ".join(run(file, status=2).output.split())


def test_a_curve_scores_the_start_and_every_checkpoint_and_chooses_nothing(tiny):
    stages = [RECIPE | {"epochs": 1}, RECIPE | {"learning_rate": [0.01, 0.002]}]
    run(submission(tiny, "similarity", "plain", training=stages, seeds=[0, 1]))
    run(submission(tiny, "similarity", training=stages, seeds=[0, 1], curve=True))
    mine, plain = result(), result("runs/plain/claims")
    assert [mine[key] for key in ("selected", "metrics")] == [plain[key] for key in ("selected", "metrics")]
    points = {point["settings"]["checkpoint"]: point for point in mine["curve"]}
    step = mine["training"][0]["checkpoints"][0]["step"]
    assert list(points) == ["start", f"stage 1 step-{step}", f"stage 2 step-{step}", f"stage 2 step-{2 * step}"]
    assert [point["step"] for point in points.values()] == [0, step, 2 * step, 3 * step]
    assert points["stage 2 " + mine["selected"]["checkpoint"]]["metrics"]["auc"] == mine["metrics"]["auc"]


def test_a_curve_starts_at_the_control_and_is_published_with_it(tiny):
    run(submission(tiny, training=RECIPE, tasks=["texts.yaml"], curve=True))
    start, _, end = (point["metrics"]["bits_per_byte"] for point in result("runs/mine/texts")["curve"])
    assert start["value"] == result("runs/mine/_control/texts")["metrics"]["bits_per_byte"]["value"] > end["value"]
    harness("publish", "runs/mine", "--task", "texts.yaml", "--site", "site")
    published = package.compare("site/results/mine/_control", "site/results/mine")
    assert published.text == package.compare("runs/mine/_control", "runs/mine").text
    forged = result("runs/mine/texts")
    forged["curve"][1]["metrics"]["bits_per_byte"]["value"] /= 2
    write("runs/mine/texts/result.json", json.dumps(forged))
    assert "curve" in harness("publish", "--check", "runs/mine", "--task", "texts.yaml", status=2).output


def test_a_curve_has_the_checkpoints_that_a_stage_does_not_pass_on(bert, reviews):
    stages = [RECIPE | {"stage": "masked-lm"}, {"stage": "classification", "epochs": 3, "learning_rate": 0.05}]
    keys = {"training": stages, "seeds": [5, 2], "tasks": [reviews, "texts.yaml"], "against": None}
    run(submission(bert, "classifier", "plain", **keys))
    run(submission(bert, "classifier", curve=True, **keys))
    for task in ("reviews", "texts"):
        mine = read_record(Path("runs/mine", task)).result
        assert predictions(f"runs/mine/{task}") == predictions(f"runs/plain/{task}")
        assert len(mine.curve) == 3 and all(len(point.metrics[mine.leading].by_seed) == 2 for point in mine.curve)
        assert [point.step for point in mine.curve] == sorted({point.step for point in mine.curve})


def test_a_curve_needs_checkpoints(tiny):
    assert "there are no checkpoints" in run(submission(tiny, curve=True), status=2).output


def test_templates_are_repeats_whose_mean_is_the_score(tiny):
    run(submission(tiny, {"name": "likelihood", "template": TEMPLATES}))
    alone = []
    for text in TEMPLATES:
        said = run(submission(tiny, {"name": "likelihood", "template": text}, "alone")).output
        assert "jobs: 2, of which cached: 2" in said
        alone.append(result("runs/alone/claims")["metrics"]["auc"]["value"])
    score = result()["metrics"]["auc"]
    assert score["by_template"] == pytest.approx(alone) and score["value"] == pytest.approx(fmean(alone))
    assert len(predictions()) == 3 * result()["n"] and len(result()["candidates"]) == 1
    harness("publish", "--check", "runs/mine", "--task", "claims.yaml")
    faulty = submission(tiny, {"name": "likelihood", "template": [TEMPLATES[0], "{{ premis }}"]})
    assert "method.template[1]" in run(faulty, status=2).output


def test_no_verdict_rests_on_a_control_that_has_since_changed(bert, monkeypatch):
    keys = {"against": submission(save_bert("old", 1), name="other"), "tasks": ["claims.yaml", "texts.yaml"]}
    run(file := submission(bert, **keys))
    submission(save_bert("new", 2), name="other")
    run(file, "--task", "texts.yaml")
    claims, texts = package.compare("runs/mine").tasks
    assert claims.verdict == "not compared" and "has changed" in claims.reason and texts.corrected

    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("harness.runs.run._evaluate_controls", interrupt)
        run(file, status=130)
    assert "earlier run" in harness("compare", "runs/mine/_control", "runs/mine", status=2).output
    run(file)
    assert all(row.corrected for row in package.compare("runs/mine").tasks)


def test_arms_replace_those_that_are_inherited_and_one_without_training_has_the_learned_tokenizer(bert):
    model = {"name": str(bert), "pretrained": False, "tokenizer": {"train": 300}}
    submission(model, training=RECIPE | {"stage": "masked-lm"}, tasks=["texts.yaml"], arms={"a": {}, "b": {}})
    said = run(write("mine2.yaml", "extends: mine.yaml\narms: {bare: {training: null}, a: {}}")).stdout
    assert set(package.load_results("runs").submission) == {"mine2.bare", "mine2.a"} and "\nmine2.a\nAgainst" in said
    run(write("alone.yaml", "extends: mine.yaml\narms: null"))
    assert scores("runs/mine2.bare/texts") == scores("runs/alone/_control/texts")


def test_null_takes_back_a_key_within_a_block(bert):
    save_bert("out/seed-1", 1)
    method = {"name": "likelihood", "answers": ["good", "bad"]}
    arms = {"base": {"model": {"runs": None}, "method": {"answers": None}}, "runs": {}}
    run(submission({"name": str(bert), "runs": "out/*"}, method, arms=arms))
    run(submission(bert, name="plain"))
    assert scores("runs/mine.base/claims") == scores("runs/plain/claims") != scores("runs/mine.runs/claims")
