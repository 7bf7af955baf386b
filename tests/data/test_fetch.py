import hashlib
import io
import threading
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import urllib3

from harness.data.fetch import fetch
from harness.errors import HarnessError
from harness.specs.sources import FileSource
from tests.conftest import ROOT
from tests.servers import serving
from tests.toys import harness, snapshot, write

GOOD = b"hypothesis,label\nSnow is white.,yes\nSnow is hot.,no\n"
SHA = hashlib.sha256(GOOD).hexdigest()


def task(*urls):
    return write(
        "task.yaml",
        f"kind: verification\ndata: {{test: {{url: [{', '.join(urls)}], sha256: {SHA}}}}}\n"
        "fields: {hypothesis: hypothesis, label: label}",
    )


@pytest.fixture
def server():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as zipped:
        zipped.writestr("in/a.csv", GOOD)
    replies = {
        "/good.csv": (200, GOOD),
        "/revised.csv": (200, GOOD + b"More.,no\n"),
        "/cut.csv": (200, GOOD[:9], {"Content-Length": len(GOOD)}),
        "/a.zip": (200, packed.getvalue()),
    }
    with serving(lambda request: replies.get(request.path, (404, b""))) as running:
        yield running


def test_urls_are_tried_in_order_until_the_checksum_matches_and_then_never_again(server):
    names = ["/gone.csv", "/revised.csv", "/cut.csv", "/good.csv", "/unused.csv"]
    file = task(*(f'"{server.url}{name}"' for name in names))
    assert "not checked" in harness("validate", file).stdout and not server.seen
    for _ in range(2):
        assert "2 test items" in harness("fetch", file).stdout
    assert list(dict.fromkeys(request.path for request in server.seen)) == names[:4]
    assert [request.path for request in server.seen].count("/good.csv") == 1


def test_a_damaged_copy_in_the_cache_is_fetched_again(server):
    file = task(f'{{url: "{server.url}/a.zip", unpack: in/a.csv}}')
    harness("fetch", file)
    (cached,) = Path("cache").rglob("a.csv")
    cached.write_bytes(GOOD[:-3])
    harness("fetch", file)
    assert cached.read_bytes() == GOOD


def test_without_a_network_it_says_which_file_to_put_where():
    with serving(lambda request: (200, b"")) as stopped:
        pass
    file = task(f'"{stopped.url}/good.csv"')
    message = harness("fetch", file, status=1).stderr
    assert "no connection" in message and SHA in message
    Path(message.split("put it at ")[1].split(", or")[0]).write_bytes(GOOD)
    harness("fetch", file)


def test_the_data_folder_is_searched_by_checksum_and_never_written(server, monkeypatch):
    write("data/good.csv", "the same name, but other bytes")
    write("data/deep/down/renamed.bin", GOOD.decode())
    before = snapshot("data")
    monkeypatch.setenv("HARNESS_DATA", "data")
    harness("fetch", task(f'"{server.url}/good.csv"'))
    assert not server.seen and snapshot("data") == before


def fetched(respond):
    """The requests of a download that succeeds."""
    with serving(respond) as server:
        assert "2 test items" in harness("fetch", task(f'"{server.url}/good.csv"')).stdout
    return server.seen


@pytest.fixture
def pauses(monkeypatch):
    """The seconds that the HTTP library would have waited."""
    seconds = []
    monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(sleep=seconds.append))
    return seconds


def test_a_busy_server_is_asked_again_after_the_pause_that_it_names_up_to_a_minute(pauses):
    replies = [(429, b"", {"Retry-After": 7}), (503, b"", {"Retry-After": 86400}), (502, b""), (200, GOOD)]
    assert len(fetched(lambda request: replies.pop(0))) == 4
    assert pauses[:2] == [7, 60]


def test_a_server_that_stays_busy_is_given_up_and_named(pauses):
    with serving(lambda request: (503, b"")) as server:
        assert "HTTP 503" in harness("fetch", task(f'"{server.url}/good.csv"'), status=1).stderr
    assert len(server.seen) == 7 and sum(pauses) < 60


def test_a_slow_start_and_a_dropped_connection_are_tried_again(pauses, monkeypatch):
    monkeypatch.setattr("harness.data.fetch.READ_SECONDS", 0.5)
    steps, asked_again = ["stall", "drop"], threading.Event()

    def respond(request):
        step = steps.pop(0) if steps else "answer"
        if step == "stall":
            asked_again.wait(30)
        asked_again.set()
        if step != "answer":
            raise ConnectionAbortedError  # The server closes the connection without a word.
        return 200, GOOD

    assert len(fetched(respond)) >= 3


@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_download_that_is_cut_off_continues(has_ranges):
    rows = b"hypothesis,label\n" + b"x" * 100_000 + b",yes\n" + b"y" * 100_000 + b",no\n"

    def respond(request):
        if "Range" not in request.headers:
            return 200, rows[:150_000], {"Content-Length": len(rows)}
        start = int(request.headers["Range"].removeprefix("bytes=").removesuffix("-"))
        return (206, rows[start:]) if has_ranges else (200, rows)

    with serving(respond) as server:
        source = FileSource(url=[f"{server.url}/rows.csv"], sha256=hashlib.sha256(rows).hexdigest())
        assert fetch(source).read_bytes() == rows and len(server.seen) == 2


def test_a_pause_that_cannot_be_read_is_no_reason_to_give_up(pauses):
    replies = [(429, b"", {"Retry-After": "1.5"}), (200, GOOD)]
    assert len(fetched(lambda request: replies.pop(0))) == 2


@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_download_may_be_cut_off_any_number_of_times_while_it_gets_further(has_ranges):
    piece = 2**16
    rows = b"x" * 10 * piece

    def respond(request):
        start = int(request.headers.get("Range", "bytes=0-")[6:-1]) if has_ranges else 0
        return 206 if start else 200, rows[start : start + piece], {"Content-Length": len(rows) - start}

    with serving(respond) as server:
        source = FileSource(url=[f"{server.url}/rows.csv"], sha256=hashlib.sha256(rows).hexdigest())
        if has_ranges:
            assert fetch(source).read_bytes() == rows and len(server.seen) == 10
        else:
            with pytest.raises(HarnessError, match="the download was cut off"):
                fetch(source)


def test_a_network_that_is_lost_in_a_download_is_waited_for(pauses, monkeypatch):
    connect, outage = urllib3.util.connection.create_connection, [False, True, True, True, False]

    def flaky(*arguments, **options):
        if outage.pop(0):
            raise OSError("Network is unreachable")
        return connect(*arguments, **options)

    monkeypatch.setattr("urllib3.util.connection.create_connection", flaky)
    replies = [(200, GOOD[:5], {"Content-Length": len(GOOD)}), (200, GOOD)]
    assert len(fetched(lambda request: replies.pop(0))) == 2 and pauses


def test_a_failure_of_tls_is_told_from_a_missing_network(server):
    address = server.url.replace("http:", "https:")
    assert "no secure connection" in harness("fetch", task(f'"{address}/good.csv"'), status=1).stderr


def test_without_a_network_it_does_not_wait(pauses):
    with serving(lambda request: (200, b"")) as stopped:
        pass
    harness("fetch", task(f'"{stopped.url}/good.csv"'), status=1)
    assert not pauses


def test_bare_fetch_takes_what_the_laptop_submissions_need(monkeypatch):
    asked = []
    monkeypatch.setattr("harness.files.published_results", lambda: ROOT / "leaderboard/results")
    monkeypatch.setattr("harness.authoring.checks.check", lambda reference, **_: asked.append(reference) or [])
    monkeypatch.setattr("harness.data.fetch.fetch", lambda corpus, _: asked.append(corpus.filename) or ROOT / "LICENSE")
    harness("fetch")
    assert {"snli", "piqa", "sick-nl", "OpenSubtitles.en-hi.en"} <= set(asked) and len(set(asked)) == len(asked)
    assert not {"dbrd", "esnli", "blimp-lm-eval", "en.zip", "Brown.zip"} & set(asked)


def test_bare_fetch_takes_what_a_published_arm_of_a_study_needs(monkeypatch):
    asked = []
    Path("published/subtitles-or-childes.both").mkdir(parents=True)
    monkeypatch.setattr("harness.files.published_results", lambda: Path("published"))
    monkeypatch.setattr("harness.authoring.checks.check", lambda reference, **_: asked.append(reference) or [])
    monkeypatch.setattr("harness.data.fetch.fetch", lambda corpus, _: asked.append(corpus.filename) or ROOT / "LICENSE")
    harness("fetch")
    assert sorted(asked) == ["OpenSubtitles.en-hi.en", "blimp-small", "wikipedia"]
