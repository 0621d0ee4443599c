import re

import pytest
from django.core.management import CommandError, call_command

from tests.tools_app.servers import offered


def test_init_writes_a_file_that_check_accepts_and_never_overwrites(tmp_path, capsys):
    call_command("init", tmp_path)
    call_command("check", tmp_path / "agentdash.toml")
    assert re.search("cancel_order +irreversible +one approver", capsys.readouterr().out)
    (tmp_path / "my_tools.py").write_text("# Mine.")
    with pytest.raises(CommandError, match="exists already"):
        call_command("init", tmp_path / "other.toml")
    assert (tmp_path / "my_tools.py").read_text() == "# Mine."
    assert not (tmp_path / "other.toml").exists()


def test_the_starters_commented_examples_are_sound(tmp_path, configure, monkeypatch):
    monkeypatch.setenv("PAY_TOKEN", "sk-live-8c1f")
    monkeypatch.setenv("SALES_DATABASE_URL", "postgresql:///sales")
    call_command("init", tmp_path)
    head, marker, examples = (tmp_path / "agentdash.toml").read_text().partition("## To use")
    loaded = configure(head + marker + re.sub("(?m)^#( |$)", "", examples))
    assert [loaded.tool(name).source for name in ("refund", "query_sales")] == ["http", "sql"]
    assert [server.name for server in loaded.toolbox.servers] == ["time"]


def test_check_holds_the_file_against_what_its_servers_offer(configure, orders, shop_urls, capsys):
    orders.offer(offered("place", amount={"type": "integer"}))
    path = configure(f"""
        [mcp.shop]
        command = {orders.command}
        allow = ["*", "plaec"]

        [tools.shop__plase]
        risk = "read"

        [tools.sales]
        kind = "sql"
        description = "Sales."
        database = "{shop_urls.superuser}"
        free_form = true

        [[rules]]
        name = "Large"
        tool = "shop__*"
        when = "has(args.amout)"

        [notifications]
        apprise = ["slak://token-77aa"]
    """).path
    call_command("check", path, offline=True)
    assert orders.processes() == []
    with pytest.raises(SystemExit, match="1"):
        call_command("check", path)
    lines = capsys.readouterr().err.splitlines()
    keys = [line.removeprefix(f"{path}: ").partition(":")[0] for line in lines]
    assert keys == [
        "tools.sales",
        "mcp.shop.allow",
        "notifications.apprise[1]",
        "tools.shop__plase",
        "rules[1].when",
    ]
    assert orders.calls() == []


def test_check_does_not_pass_the_sample_off_as_the_users_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "agentdash.toml").write_text("broken")
    with pytest.raises(CommandError, match="AGENTDASH_CONFIG is not set"):
        call_command("check")
