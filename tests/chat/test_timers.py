"""What a real worker process does by the clock, with nobody calling it."""

import pytest

from tests.harness.model import script, serve_model
from tests.harness.stack import Stack
from tests.harness.waiting import eventually
from tests.notify.receivers import SECRET, http_server

CONFIG = """
[agents.support]
system = "You help."

[checkpoints]
directory = "checkpoints"
every_seconds = 1

[[notifications.webhooks]]
url = "http://{address}/runs"
secret = "{secret}"
events = ["run.ended"]
"""
TEN_MINUTES_OF_WORDS = "word " * 6000


@pytest.fixture(scope="module")
def site():
    with serve_model("--delta-ms", "100") as model, http_server() as endpoint, Stack() as stack:
        stack.model, stack.endpoint = model, endpoint
        yield stack.deploy(CONFIG.format(address=endpoint.address, secret=SECRET), model=model)


@pytest.fixture(scope="module")
def ended_run(site):
    """A run's id, and the size of the log once the worker has sealed its end."""
    run = site.api("olga").post("runs?wait=30", json={"text": "Hello."}).json()
    assert run["state"] == "done"
    eventually(lambda: not site.sql("SELECT 1 FROM audit_pending"))
    [(size,)] = site.sql("SELECT size FROM audit_head")
    return run["id"], size


def test_a_webhook_hears_of_the_end_of_a_run(site, ended_run):
    run_id, _ = ended_run
    eventually(lambda: run_id in [post.json["data"]["run"] for post in site.endpoint.posts])


def test_a_checkpoint_of_the_new_events_is_published(site, ended_run):
    _, size = ended_run
    [file] = eventually(lambda: list(site.directory.glob(f"checkpoints/{size:012d}-*")))
    assert [(file.read_text(),)] == site.sql("SELECT note FROM audit_head")


def test_a_worker_verifies_the_new_events_when_it_starts(site, ended_run):
    _, size = ended_run
    site.workers[0].restart()
    verified = "SELECT 1 FROM audit_verification WHERE size >= %s AND fault = ''"
    eventually(lambda: site.sql(verified, [size]))


def test_stop_hangs_up_on_a_model_that_is_still_writing(site):
    olga = site.api("olga")
    run = olga.post("runs", json={"text": script(TEN_MINUTES_OF_WORDS)}).json()
    eventually(lambda: site.model.stats()["streaming"])

    assert olga.post(f"runs/{run['id']}/stop").json()["state"] == "stopped"

    eventually(lambda: not site.model.stats()["streaming"])
    assert site.model.stats()["bad_requests"] == 0
