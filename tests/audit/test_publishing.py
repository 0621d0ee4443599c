import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from agentdash.audit import sealer, tree
from agentdash.audit.models import Publication
from agentdash.audit.publishing import NotPublished, publish_checkpoint
from tests.audit.recording import record

pytestmark = pytest.mark.usefixtures("db")


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.send_response(self.server.status)
        self.end_headers()


@pytest.fixture
def webhook():
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.bodies, server.status = [], 200
        server.url = f"http://127.0.0.1:{server.server_port}/secret-path"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def status():
    return Publication.objects.values_list("size", "failure").get()


def grow():
    record(2)
    sealer.seal()
    return tree.latest_checkpoint().note


def test_each_checkpoint_is_published_once(tmp_path, webhook):
    notes = []
    for _ in range(2):
        notes.append(grow())
        publish_checkpoint(tmp_path, webhook.url)
        publish_checkpoint(tmp_path, webhook.url)
    assert [path.read_text() for path in sorted(tmp_path.iterdir())] == notes == webhook.bodies


def test_a_failing_webhook_is_tried_again_and_spares_the_directory(tmp_path, webhook):
    note, webhook.status = grow(), 503
    with pytest.raises(NotPublished, match="answered 503") as failure:
        publish_checkpoint(tmp_path, webhook.url)
    assert "secret-path" not in str(failure.value)
    assert status() == (0, str(failure.value))
    assert [path.read_text() for path in tmp_path.iterdir()] == [note]
    webhook.status = 204
    publish_checkpoint(tmp_path, webhook.url)
    assert webhook.bodies == [note, note]
    assert status() == (2, "")


def test_a_failing_directory_spares_the_webhook(tmp_path, webhook):
    note = grow()
    (tmp_path / "file").touch()
    with pytest.raises(OSError):
        publish_checkpoint(tmp_path / "file", webhook.url)
    assert webhook.bodies == [note]
