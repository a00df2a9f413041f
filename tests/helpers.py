"""Shared test utilities: a mock chat completions server on loopback, and data builders."""

import json
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parent.parent
COMPLAINTS = ROOT / "data" / "complaints"
API_KEY = "sk-test-123"


@dataclass
class HttpResponse:
    """An HTTP response. A non-bytes `body` is sent as JSON. Status 0 writes `body` raw and closes the connection."""

    status: int
    body: object = b""
    headers: dict = field(default_factory=dict)


def make_http_error(status, message="no", headers=None, **fields):
    return HttpResponse(status, {"error": {"message": message, **fields}}, headers or {})


class Server(ThreadingHTTPServer):
    """`generate(body)` is called once per choice, and returns text, a choice as a dict, or an `HttpResponse`."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.generate = lambda body: "ok"
        self.n = "honour"  # or "ignore", "reject", or the largest n that it accepts
        self.served = None  # overrides the model name in responses
        self.requests, self.headers = [], []
        self.released = threading.Event()  # a `generate` that waits on this event blocks until teardown
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.released.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, address)

    def build_response(self, body):
        n = 1 if self.n == "ignore" else body.get("n", 1)
        if ("n" in body and self.n == "reject") or (isinstance(self.n, int) and n > self.n):
            return make_http_error(400, f"n must be at most {1 if self.n == 'reject' else self.n}", param="n")
        choices = []
        for _ in range(n):
            generated = self.generate(body)
            if isinstance(generated, HttpResponse):
                return generated
            text_choice = {"message": {"role": "assistant", "content": generated}, "finish_reason": "stop"}
            choices.append(generated if isinstance(generated, dict) else text_choice)
        usage = {"prompt_tokens": 100, "completion_tokens": 10 * n}
        return HttpResponse(200, {"model": self.served or body["model"], "choices": choices, "usage": usage})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        with suppress(ValueError):  # the client disconnected mid-request
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.server.requests.append(body)
            self.server.headers.append({name.lower(): value for name, value in self.headers.items()})
            self._write_response(self.server.build_response(body))

    def _write_response(self, response):
        if not response.status:
            self.close_connection = True
            self.wfile.write(response.body)
            return
        content = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        self.send_response(response.status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            **response.headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *args):
        pass


def get_system_text(body):
    return body["messages"][0]["content"]


def get_user_text(body):
    return body["messages"][-1]["content"]


def write_file(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text if isinstance(text, bytes) else text.encode())
    return Path(path)


def run_cli(*args, **options):
    command = [sys.executable, "-m", "promptreg", *map(str, args)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", timeout=120, **options)


def make_cases(count, **columns):
    """Return cases c00, c01, ... whose `input` is their id and whose `expected` is "ok"."""
    ids = [f"c{number:02}" for number in range(count)]
    return pd.DataFrame({"id": ids, "input": ids, "expected": "ok", **columns})


def make_runs(outcomes, **columns):
    """Return a run frame from {"case": "110e"}: 1 passes, 0 fails and e is an error."""
    passed_by_symbol = {"1": True, "0": False, "e": None}
    rows = [
        (case, trial, passed_by_symbol[symbol])
        for case, symbols in outcomes.items()
        for trial, symbol in enumerate(symbols)
    ]
    return pd.DataFrame(rows, columns=["case_id", "trial", "passed"]).assign(**columns)
