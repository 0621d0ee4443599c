"""The Messages API's wire format, as far as the SDK needs it."""

import json
import re
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

from agentdash.local.demo.dialogue import Reply, reply_to

WORD_SECONDS = 0.025
LONGEST_REPLY_SECONDS = 2
CHARS_PER_TOKEN = 4

_starting = threading.Lock()


def serve() -> str:
    """Start the model in a thread, unless it runs already, and return its base URL."""
    with _starting:
        return _start()


@cache
def _start() -> str:
    server = _Server(("127.0.0.1", 0), _Handler)
    threading.Thread(target=server.serve_forever, args=[60], name="demo", daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):  # Stop hangs up in the middle of a reply.
            super().handle()

    def do_POST(self) -> None:
        try:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if urlsplit(self.path).path != "/v1/messages":
                raise ValueError("only /v1/messages is served")
            request = json.loads(body)
            if not request.get("stream"):
                raise ValueError("it only streams")
            reply = reply_to(request["messages"], {t["name"] for t in request.get("tools", [])})
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            self._refuse(f"The demo model cannot read this request: {error}")
            return
        self._begin(200, "text/event-stream")
        for event in _events(reply, input_tokens=len(body) // CHARS_PER_TOKEN):
            self._send(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n")
        self._send("")

    def log_message(self, format: str, *args: Any) -> None:
        """The worker logs the steps of a run."""

    def _refuse(self, message: str) -> None:
        error = {"type": "invalid_request_error", "message": message}
        self._begin(400, "application/json")
        self._send(json.dumps({"type": "error", "error": error}))
        self._send("")

    def _begin(self, status: int, content_type: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Request-Id", _new_id("req"))
        self.end_headers()

    def _send(self, text: str) -> None:
        chunk = text.encode()
        self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))


def _events(reply: Reply, input_tokens: int) -> Iterator[dict[str, Any]]:
    message = {"id": _new_id("msg"), "type": "message", "role": "assistant", "model": "demo"}
    usage = {"input_tokens": input_tokens, "output_tokens": 0}
    yield {"type": "message_start", "message": {**message, "content": [], "usage": usage}}

    yield from _block(0, {"type": "text", "text": ""}, _paced_words(reply.text))
    for index, call in enumerate(reply.calls, start=1):
        opening = {"type": "tool_use", "id": _new_id("toolu"), "name": call.tool, "input": {}}
        whole = {"type": "input_json_delta", "partial_json": call.arguments}
        yield from _block(index, opening, iter([whole]))

    written = len(reply.text) + sum(len(call.arguments) for call in reply.calls)
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": "tool_use" if reply.calls else "end_turn", "stop_sequence": None},
        "usage": {"output_tokens": 1 + written // CHARS_PER_TOKEN},
    }
    yield {"type": "message_stop"}


def _block(
    index: int, opening: dict[str, Any], deltas: Iterator[dict[str, str]]
) -> Iterator[dict[str, Any]]:
    yield {"type": "content_block_start", "index": index, "content_block": opening}
    for delta in deltas:
        yield {"type": "content_block_delta", "index": index, "delta": delta}
    yield {"type": "content_block_stop", "index": index}


def _paced_words(text: str) -> Iterator[dict[str, str]]:
    words = re.findall(r"\s*\S+|\s+", text)
    for word in words:
        yield {"type": "text_delta", "text": word}
        time.sleep(min(WORD_SECONDS, LONGEST_REPLY_SECONDS / len(words)))


def _new_id(prefix: str) -> str:
    return f"{prefix}_demo_{secrets.token_hex(12)}"
