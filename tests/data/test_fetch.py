import hashlib
import io
import zipfile
from pathlib import Path

import pytest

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
    assert [request.path for request in server.seen] == names[:4]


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
