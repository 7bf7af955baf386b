"""A marker in every string that a user can supply, and a search for it in all that is written or published."""

import gzip
import json
import os
import re
import shutil
import string
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import InputError
from harness.hashing import file_sha256
from harness.results.privacy import public_result, with_numbered_checkpoints
from harness.results.store import read_record, read_result
from tests.backends.test_api import api, chat, well
from tests.conftest import ROOT
from tests.cothought.test_cothought import PROMPTS
from tests.servers import serving
from tests.toys import (
    ANIMALS,
    claim_rows,
    harness,
    predictions,
    result,
    save_bert,
    snapshot,
    submission,
    write,
    write_claims,
    write_csv,
)

MARK = "xyzzy"
SMALL_PROBE = {"embedding_size": 8, "hidden_size": 8, "epochs": 1, "min_count": 1, "max_tokens": 4}


def leaks(*folders):
    """The files that hold the marker, in their name or their content."""
    files = {f"{folder}/{name}": content for folder in folders for name, content in snapshot(folder).items()}
    assert all(snapshot(folder) for folder in folders)
    unpacked = {name: gzip.decompress(data) if name.endswith(".gz") else data for name, data in files.items()}
    return [name for name, data in unpacked.items() if MARK in name or MARK.encode() in data]


def signed(address, name=""):
    return f"{address.replace('://', f'://{MARK}user:{MARK}pass@')}/{name}?Signature={MARK}/a&b={MARK}#{MARK}"


def edit(file, **changes):
    read, dump = (json.loads, json.dumps) if str(file).endswith(".json") else (yaml.safe_load, yaml.safe_dump)
    return write(file, dump(read(Path(file).read_text()) | changes))


def publish(*folders, status=0):
    return harness("publish", *folders, "--task", "claims.yaml", status=status)


@pytest.fixture(autouse=True)
def environment(isolated, tmp_path, monkeypatch):
    for name in ("OPENAI_API_KEY", "USER", "SERVICE_PASSWORD"):
        monkeypatch.setenv(name, f"{MARK}-0123456789")
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / f"{MARK}-cache"))
    write_claims()


@pytest.fixture
def server():
    """It serves the current folder's files, and else the API."""

    def respond(request):
        file = Path(request.path.partition("?")[0][1:])
        return (200, file.read_bytes()) if file.is_file() else well(request)

    with serving(respond) as served:
        yield served


def test_urls_and_paths_of_a_training_run_reach_no_result_page_or_export(bert, server):
    private = Path("home", MARK, f"{MARK} plan")
    shutil.copytree(bert, private / "m")
    edit(private / "m/config.json", _name_or_path=f"{MARK}/old/m", train_file=f"/data/{MARK}/a", log=f"~/{MARK}/log")
    edit(private / "m/tokenizer_config.json", special_tokens_map_file=f"/home/{MARK}/map.json", origin=f"/{MARK}/t")
    for name in ("c.txt", private / "d.txt", f".{MARK}/e.txt"):
        write(name, " ".join(f"see the {animal} run ." for animal in ANIMALS * 2))
    task = edit(
        "claims.yaml",
        homepage=signed("https://example.org"),
        citation=f"See ({signed('https://example.org', 'paper')}), or /home/{MARK}/paper.pdf.",
        data={
            name: {"url": signed(server.url, f"{name}.csv"), "sha256": file_sha256(Path(f"{name}.csv"))}
            for name in ("dev", "test")
        },
    )
    shutil.copy(task, private)
    corpora = [
        {"url": signed(server.url, "c.txt"), "sha256": file_sha256(Path("c.txt")), "obtain": f"Copy ~/{MARK}/c.txt"},
        str(private.absolute() / "d.txt"),
        f"../../.{MARK}/e.txt",
    ]
    seen = [f"{MARK}/other.yaml", f"~/{MARK}/more", f"/srv/{MARK}/set/", signed("https://example.org", "set")]
    parent = {
        "model": {"name": f"{private.name}/m", "trained_on": seen},
        "training": {"stage": "masked-lm", "corpus": corpora, "block_size": 16, "epochs": 1},
        "method": "similarity",
        "tasks": [f"{private.name}/claims.yaml"],
    }
    write(private.parent / "parent.yaml", yaml.safe_dump(parent))
    harness("run", "--submission", write("mine.yaml", f"extends: {private.parent}/parent.yaml"))
    harness("export", "runs/mine", "exported")
    publish("runs/mine")
    assert not leaks("runs", "leaderboard", "exported")
    stored = result("leaderboard/results/mine/claims")
    assert (stored["model"]["name"], stored["task"]["homepage"]) == ("m", "https://example.org/")
    assert stored["submission"]["spec"]["training"][0]["corpus"][0]["url"] == [{"url": f"{server.url}/c.txt"}]
    assert all(MARK in request.path and request.headers["Authorization"] for request in server.seen)
    harness("run", "--submission", submission("exported", "similarity", "again"))
    assert predictions("runs/again/claims") == predictions()


def test_paths_of_adapters_checkpoints_and_elaborators_are_left_out(tiny, tmp_path, monkeypatch):
    import peft
    import transformers

    for name in (f"{MARK}/m", f"{MARK}-a/last", f"{MARK}-b/last", f"{MARK}/deep/first"):
        shutil.copytree(tiny, name, copy_function=os.link)
    base = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / MARK / "m")
    peft.get_peft_model(base, peft.LoraConfig(fan_in_fan_out=True)).save_pretrained(f"{MARK}/lora")
    monkeypatch.setenv("HOME", str(tmp_path))
    method = {"name": "likelihood", "imagination": {"model": f"~/{MARK}/m", "sentences": 1, "max_new_tokens": 2}}
    files = [
        submission({"name": str(tmp_path / MARK / "m"), "adapter": f"{MARK}/lora"}, method),
        submission({"name": f"~/{MARK}/m", "checkpoints": [f"{MARK}-a/l*", f"~/{MARK}/deep/first"]}, name="two"),
    ]
    harness("run", *(word for file in files for word in ("--submission", file)))
    assert [each["settings"]["checkpoint"] for each in result("runs/two/claims")["candidates"]] == ["last", "first"]
    alike = submission({"name": f"{MARK}/m", "checkpoints": f"{MARK}-*/last"}, name="alike")
    harness("run", "--submission", alike, "--out", "sweep")
    publish("runs/mine", "runs/two", "sweep/alike")
    assert not leaks("runs", "leaderboard")
    assert result("leaderboard/results/alike/claims")["selected"] == {"checkpoint": "last (1)"}
    publish("--check", "leaderboard/results/alike")


def test_paths_of_a_probes_tokenizer_and_judge_are_left_out():
    folder = save_bert(Path(MARK, "m"))
    rows = [[f"the {animal} is {mood}", mood, f"so {mood}"] for animal in ANIMALS for mood in ("good", "bad")]
    for number, name in enumerate(["train", "dev", "test"]):
        write_csv(f"{name}.csv", [["text", "label", "explanations"], *rows[number * 8 :][:8]])
    task = {
        "kind": "explanation",
        "data": {name: f"{name}.csv" for name in ("train", "dev", "test")},
        "fields": {name: name for name in ("text", "label", "explanations")},
        "probe": SMALL_PROBE | {"tokenizer": str(folder)},
        "judge": {"model": str(folder.absolute())},
    }
    write("claims.yaml", yaml.safe_dump(task))
    harness("run", "--submission", submission(folder, "probe"))
    publish("runs/mine")
    assert not leaks("runs", "leaderboard") and result()["probe"]["judge"] == "m"


@pytest.fixture
def personal(server):
    """A result on a task whose ids, groups and slices name people, of a served model that is named by its path."""
    for name, animals in [("dev", ANIMALS[:6]), ("test", ANIMALS[6:])]:
        header, *rows = claim_rows(animals, name)
        rows = [[f"{MARK}.{row[0]}@example.org", *row[1:], f"{MARK}{n // 2}", n % 3] for n, row in enumerate(rows)]
        write_csv(f"{name}.csv", [[*header, "patient", "ward"], *rows])
    fields = {name: name for name in header} | {"group": "patient"}
    edit("claims.yaml", fields=fields, slices={"ward": "ward", "who": "patient", "by": "{{ id }}.uk"})
    harness("run", "--submission", submission(api(server, name=f"/home/{MARK}/m"), "similarity"))


def test_published_ids_and_groups_are_hashed_and_still_check_rank_and_compare(personal, server):
    publish("runs/mine")
    site, published = snapshot("leaderboard"), "leaderboard/results/mine"
    assert not leaks("leaderboard") and result(f"{published}/claims")["slices"]["ward"].keys() == {"0", "1", "2"}
    assert result(f"{published}/claims")["metrics"]["auc"]["value"] == result()["metrics"]["auc"]["value"]
    publish("--check", published)
    for folder in ("runs/mine", published):
        assert "in place of" not in publish(folder).stdout and snapshot("leaderboard") == site
    harness("compare", published, "runs/mine", "--exact")
    harness("compare", "runs/mine", published, "--exact")

    harness("leaderboard", "--results", "runs", "--results", "leaderboard/results", "--out", "both")
    first, second = json.loads(Path("both/_pages/task.claims.pairs.auc.json").read_text())
    assert first[second["Submission"]] == 0
    shutil.copytree("runs/mine", "runs/twin")
    harness("leaderboard", "--results", "runs", "--out", "local")
    clear = json.loads(Path("local/_pages/task.claims.pairs.auc.json").read_text())[0]
    assert [v for k, v in first.items() if k.endswith("high")] == [v for k, v in clear.items() if k.endswith("high")]

    harness("run", "--submission", submission(api(server), "answer"))
    (row,) = json.loads(harness("compare", published, "runs/mine", "--format", "json").stdout)["tasks"]
    assert row["now_right"] and all(name.startswith(MARK) for name in row["now_right"])


def test_what_an_older_harness_stored_is_cleaned_on_pages_and_sites(personal, server):
    stored = result()
    stored["model"]["name"] = stored["submission"]["spec"]["model"]["name"] = f"../../home/{MARK}/m"
    stored["task"]["homepage"] = signed("https://example.org")
    stored["submission"]["spec"] |= {
        "tasks": [f"./{MARK}/claims.yaml"],
        "training": [{"corpus": [{"url": [{"url": signed(server.url, "c.txt")}]}, {"path": f".{MARK}/c.txt"}]}],
    }
    write("runs/mine/claims/result.json", json.dumps(stored))
    harness("leaderboard", "--results", "runs", "--out", "site")
    assert not re.search(rf"{MARK}\D", str(snapshot("site"))), "only the slice of patients may show"
    publish("runs/mine")
    assert not leaks("leaderboard")

    shutil.rmtree("leaderboard")
    shutil.copytree("runs/mine", "leaderboard/results/mine")
    harness("run", "--submission", submission(api(server), "answer"))
    publish("runs/mine")
    (kept,) = Path("leaderboard/results/mine/claims/earlier").iterdir()
    assert not leaks("leaderboard") and read_record(kept).result.submission.key == stored["submission"]["key"]


def test_the_export_of_an_older_result_is_cleaned(bert, reviews):
    shutil.copytree(bert, f"{MARK}/m")
    training = {"stage": "classification", "epochs": 1, "adapter": "seq_bn"}
    harness("run", "--submission", submission(f"{MARK}/m", "classifier", training=training, tasks=[reviews]))
    stored = result("runs/mine/reviews")
    stored["model"]["name"] = stored["submission"]["spec"]["model"]["name"] = f"./{MARK}/m"
    write("runs/mine/reviews/result.json", json.dumps(stored))
    harness("export", "runs/mine", "exported")
    assert not leaks("exported") and "base = 'm'" in Path("exported/README.md").read_text()


def test_a_cothought_corpus_names_no_folder_or_login(server):
    text = write("c.txt", "De kat slaapt in de schuur.\n" * 5)
    corpora = [{"url": signed(server.url, text), "sha256": file_sha256(Path(text))}, write(f"{MARK}/d.txt", "De uil.")]
    with serving(lambda request: chat("Score: 9. De kat en de uil slapen in de schuur.")) as model:
        recipe = {"model": api(model, name=f"models/{MARK}/m.gguf"), "parts": [{"corpus": each} for each in corpora]}
        harness("cothought", write("r.yaml", yaml.safe_dump(recipe | {"prompts": PROMPTS})), "--out", "out/c.jsonl")
    assert not leaks("out")


MISTAKES = {
    "a download that fails": lambda url: {"training": corpus({"url": url, "sha256": "0" * 64})},
    "a URL as a path": lambda url: {"training": corpus(url)},
    "a URL as a corpus file": lambda url: {"training": corpus(url.replace("#", "&") + ".yaml")},
    "a URL that is not valid": lambda url: {"training": corpus({"url": f"http://a:[{MARK}]@127.0.0.1/"})},
    "a URL as a model": lambda url: {"model": url},
    "a URL as a task": lambda url: {"tasks": [url + ".yaml"]},
    "a URL to extend": lambda url: {"extends": url},
    "a URL as a number": lambda url: {"seeds": [url.replace("pass", "pass" * 30)]},
    "a login in base_url": lambda url: {"model": {"backend": "openai", "name": "m", "base_url": url}},
    "the key as a setting": lambda url: {"method": os.environ["OPENAI_API_KEY"]},
}


def corpus(source):
    return {"stage": "causal-lm", "corpus": source}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_message_holds_no_login_query_or_key(tiny, mistake):
    with serving(lambda request: (403, b"")) as server:
        file = edit(submission(tiny), **MISTAKES[mistake](signed(server.url, "c.txt")))
        outcome = harness("run", "--submission", file, status=1 if "download" in mistake else 2)
    assert "error: " in outcome.stderr and MARK not in outcome.output.replace(os.environ["HARNESS_CACHE"], "")
    assert not Path("runs").exists() or not leaks("runs")


def test_an_address_from_the_environment_is_neither_shown_nor_stored(monkeypatch):
    with serving(lambda request: (401, {"error": {"message": "no"}})) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", signed(server.url, "v1"))
        outcome = harness("run", "--submission", submission({"backend": "openai", "name": "m"}, "answer"), status=1)
    assert server.url in outcome.stderr and MARK not in outcome.output and not leaks("runs")


SECRET = st.text(string.ascii_letters + string.digits + "%-_~!$&*+=:;,'()", max_size=8).map(
    lambda s: f"{MARK}{s}{MARK}"
)


@given(SECRET, SECRET, st.sampled_from(["", "@", "/", "?", "#"]), st.sampled_from("?#;"), st.sampled_from(["", ":80"]))
def test_whatever_a_login_or_query_holds_only_the_address_is_left(password, query, unescaped, sign, port):
    url = f"https://{MARK}:{password}{unescaped}{MARK}@example.org{port}/c.txt{sign}{query}{MARK}"
    shown = str(InputError(f'found "{url}"; fix it'))
    address = f'found "https://example.org{port}/c.txt"; fix it'
    assert shown == address or (url.count("@") > 1 and shown == 'found "https://…"; fix it')


@pytest.mark.parametrize("sign", "/?#")
def test_no_part_of_a_password_is_taken_for_the_host(sign):
    assert MARK not in str(InputError(f"http://me:a@{MARK}{sign}b@example.org/c.txt"))
    assert str(InputError("http://example.org/a@1/c.txt")) == "http://example.org/a@1/c.txt"


def test_the_projects_own_results_have_nothing_to_lose():
    files = sorted((ROOT / "leaderboard/results").rglob("result.json"))
    results = [read_result(file.parent) for file in files]
    assert results and all(with_numbered_checkpoints(public_result(each)) == each for each in results)
