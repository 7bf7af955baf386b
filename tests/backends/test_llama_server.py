"""The OpenAI back end against a real llama.cpp server on loopback, and the same weights through transformers."""

import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import requests

from tests import gguf_models
from tests.toys import harness, predictions, submission, write_claims

pytestmark = pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama-server on PATH")


@contextmanager
def llama_server(write_model, *options):
    write_model("model.gguf")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["llama-server", "-m", "model.gguf", "--host", "127.0.0.1", "--port", str(port), "-t", "1", "--offline"]
    with Path("server.log").open("w") as log, subprocess.Popen([*command, *options], stdout=log, stderr=log) as process:
        try:
            _wait(process, f"http://127.0.0.1:{port}/health")
            yield {"backend": "openai", "name": "local", "base_url": f"http://127.0.0.1:{port}/v1"}
        finally:
            process.kill()
            Path("model.gguf").unlink()


def _wait(process, url):
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(requests.ConnectionError):
            if requests.get(url, timeout=30).ok:
                return
        time.sleep(0.2)
    pytest.fail(Path("server.log").read_text()[-3000:])


def both(served, local, method, **only_local):
    write_claims(dev=False)
    files = submission(served, method, "served"), submission(local, method | only_local, "local")
    harness("run", "--submission", files[0], "--submission", files[1])
    return predictions("runs/served/claims"), predictions("runs/local/claims")


def test_served_embeddings_give_the_local_scores():
    with llama_server(gguf_models.write_embedder, "--embeddings") as model:
        served, local = both(model, gguf_models.EMBEDDER, {"name": "similarity", "descriptions": ["This is true"]})
    assert [row["score"] for row in served] == pytest.approx([row["score"] for row in local], abs=1e-3)
    assert max(abs(row["score"]) for row in local) > 5e-3


def test_served_chat_gives_the_local_answers():
    template = "{{ premise }} Is it true that {{ hypothesis | lower }} Reply with Yes or No."
    with llama_server(gguf_models.write_chat_model, "-c", "1024", "-np", "1") as model:
        model |= {"temperature": 0, "max_completion_tokens": 4}
        served, local = both(model, gguf_models.CHAT, {"name": "answer", "template": template}, max_new_tokens=4)
    assert served == local and any(row["prediction"] is not None for row in served)
