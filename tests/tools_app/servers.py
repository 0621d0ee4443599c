"""Real servers on loopback for tools to talk to."""

import json
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

MCP_SERVER = Path(__file__).with_name("mcp_server.py")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_any(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        hit = SimpleNamespace(
            method=self.command, target=self.path, headers=self.headers, body=self.body
        )
        self.server.hits.append(hit)
        self.server.answer(self)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any

    def reply(self, body="", status=200, **headers):
        if not isinstance(body, bytes):
            body = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def hang_up(self):
        self.close_connection = True

    def log_message(self, *arguments):
        pass


class Api(ThreadingHTTPServer):
    """Records each request in `hits`, and has `answer(handler)` reply to it."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.hits = []
        self.answer = lambda request: request.reply({"ok": True})

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, address)


@contextmanager
def serve_api():
    with Api() as api:
        threading.Thread(target=api.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield api
        finally:
            api.shutdown()


class Orders:
    """The files through which a test steers and watches mcp_server.py."""

    def __init__(self, directory):
        self.directory = directory
        self.command = json.dumps([sys.executable, "-S", str(MCP_SERVER), str(directory)])

    def offer(self, *tools):
        (self.directory / "tools.json").write_text(json.dumps(tools))

    def calls(self):
        return [json.loads(line) for line in self._lines("calls")]

    def processes(self):
        return [int(line) for line in self._lines("processes")]

    def _lines(self, name):
        file = self.directory / name
        return file.read_text().splitlines() if file.exists() else []


def offered(name, description="Does it.", annotations=None, **properties):
    schema = {"type": "object", "properties": properties}
    return {
        "name": name,
        "description": description,
        "inputSchema": schema,
        "annotations": annotations,
    }


@contextmanager
def serve_mcp_over_http(port, ledger):
    """A server built on the official SDK."""
    script = Path(__file__).with_name("mcp_http_server.py")
    with subprocess.Popen([sys.executable, script, str(port), ledger]) as process:
        try:
            yield process
        finally:
            process.kill()
