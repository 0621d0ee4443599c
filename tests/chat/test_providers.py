"""Bedrock, Vertex and Foundry, through the SDK's own clients, against a server on loopback."""

import base64
import json
import struct
import threading
import zlib
from functools import cache, partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.harness.desk import BANK
from tests.harness.model_double.replies import build_message, message_events


def aws_frame(event):
    """One event as AWS's binary event stream carries it."""
    payload = json.dumps({"bytes": base64.b64encode(event.split(b"data: ")[1]).decode()}).encode()
    fields = {b":message-type": b"event", b":event-type": b"chunk"}
    headers = b"".join(
        bytes([len(name)]) + name + b"\x07" + struct.pack(">H", len(value)) + value
        for name, value in fields.items()
    )
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


@pytest.fixture
def cloud(desk, monkeypatch):
    """The requests that the provider got, as (path, body)."""
    from agentdash.chat.claude import client

    seen = []

    class Provider(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(
                (self.path, json.loads(self.rfile.read(int(self.headers["content-length"]))))
            )
            events = message_events(build_message("Hello.", {}, {"model": "claude-opus-5-6"}, 10))
            body = b"".join(map(aws_frame, events) if "/model/" in self.path else events)
            self.send_response(200)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Provider) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for provider in "BEDROCK", "VERTEX", "FOUNDRY":
            url = f"http://127.0.0.1:{server.server_port}"
            monkeypatch.setenv(f"ANTHROPIC_{provider}_BASE_URL", url)
        for name in "AWS_BEARER_TOKEN_BEDROCK", "ANTHROPIC_FOUNDRY_API_KEY":
            monkeypatch.setenv(name, "dummy")
        for name in "AWS_REGION", "CLOUD_ML_REGION", "ANTHROPIC_VERTEX_PROJECT_ID":
            monkeypatch.setenv(name, "here")
        # Given no token, Google's library would look for one outside this machine.
        vertex = partial(client.CLIENTS["vertex"], access_token="dummy")
        monkeypatch.setitem(client.CLIENTS, "vertex", vertex)
        monkeypatch.setattr(client, "_client", cache(client._client.__wrapped__))
        yield seen
        server.shutdown()


@pytest.mark.parametrize(
    ("provider", "path"),
    [
        ("bedrock", "/model/claude-opus-5-6/invoke-with-response-stream"),
        ("vertex", "/publishers/anthropic/models/claude-opus-5-6:streamRawPredict"),
        ("foundry", "/v1/messages"),
    ],
)
def test_a_provider_is_a_setting(desk, cloud, provider, path):
    desk.configure(base=f'provider = "{provider}"\n{BANK}')
    run = desk.ask("Hi")
    assert (run.answer_text, run.cost_usd > 0) == ("Hello.", True)
    ((asked_at, body),) = cloud
    assert path in asked_at

    explicit_marker = "cache_control" in body["messages"][-1]["content"][-1]
    assert explicit_marker == ("cache_control" not in body) == (provider == "bedrock")
