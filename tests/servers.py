"""Servers on loopback, for downloads and for the API."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


@contextmanager
def serving(respond):
    """`respond(request)` gives a status, a body as bytes or JSON, and optionally headers. Requests are recorded."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = SimpleNamespace(path=self.path, headers=self.headers, json=json.loads(data) if data else None)
            seen.append(request)
            status, body, *headers = respond(request)
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in (
                {"Content-Type": "application/json", "Content-Length": len(body)} | dict(*headers)
            ).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", seen=seen)
        finally:
            server.shutdown()


@contextmanager
def serving_api(respond):
    """A server whose model never changes. The chat requests that check this are answered here, and not recorded."""

    usage = {"prompt_tokens": 30, "completion_tokens": 1}

    def steady(request):
        if request.json and not request.json.get("logprobs"):
            return respond(request)
        server.seen.remove(request)
        return (200, {"choices": [{"message": {"content": ""}}], "usage": usage}) if request.json else (404, {})

    with serving(steady) as server:
        yield server
