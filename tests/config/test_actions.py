import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import DatabaseError, connection

from agentdash import config
from agentdash.audit.models import Event
from agentdash.config.actions import activate, active_digest, refresh_tools
from agentdash.config.models import ConfigVersion, SeenTool
from tests.harness.waiting import eventually
from tests.tools_app.servers import offered

RULE = '[[rules]]\nname = "All charts"\ntool = "chart"\napprovals = 2'


def activate_and_close(loaded):
    try:
        return activate(loaded, actor=None)
    finally:
        connection.close()


def test_activating_logs_the_rules_and_going_back_is_a_new_version(configure, ada):
    plain, strict = configure(""), configure(RULE)
    assert active_digest() is None
    assert [activate(one, actor=ada) for one in (plain, strict, strict, plain)] == [
        True,
        True,
        False,
        True,
    ]
    assert active_digest() == plain.digest
    _, event, _ = (json.loads(row.body) for row in Event.objects.order_by("pk"))
    assert (event["type"], event["actor"]["name"]) == ("config.activated", "ada")
    assert (event["data"]["previous"], event["data"]["digest"]) == (plain.digest, strict.digest)
    assert [(rule["name"], rule["approvals"]) for rule in event["data"]["rules"]] == [
        ("All charts", 2)
    ]


def test_activations_wait_for_starting_calls_and_happen_once(configure, superuser):
    loaded = configure("")
    waiting = "SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
    with ThreadPoolExecutor(3) as threads:
        with superuser.transaction():
            superuser.execute("SELECT pg_advisory_xact_lock_shared(1)")
            results = threads.map(activate_and_close, [loaded] * 3)
            eventually(lambda: superuser.execute(waiting).rowcount == 3)
            assert active_digest() is None
        assert sorted(results) == [False, False, True]


def test_a_version_cannot_be_changed_or_removed(configure, db):
    activate(configure(""), actor=None)
    with pytest.raises(DatabaseError):
        ConfigVersion.objects.update(digest="0")
    with pytest.raises(DatabaseError):
        ConfigVersion.objects.all().delete()


def test_neither_an_inactive_version_nor_a_server_that_is_down_logs_a_change(configure, orders, db):
    orders.offer(offered("place"))
    with config.use(configure(f'[mcp.shop]\ncommand = {orders.command}\nallow = ["*"]')) as loaded:
        assert (refresh_tools(), SeenTool.objects.count()) == ([], 0)
        activate(loaded, actor=None)
        assert (refresh_tools(), SeenTool.objects.count()) == ([], 1)
        (orders.directory / "tools.json").unlink()
        assert refresh_tools() == []
        assert "shop is down" in loaded.toolbox.servers[0].listing().failure
