import os
import subprocess
import sys
from pathlib import Path

import psutil
import psycopg
import pytest
import redis

from agentdash.local import programs
from agentdash.local.postgres import Postgres
from agentdash.local.process import Process
from agentdash.local.redis import Redis
from agentdash.refusals import Refusal


@pytest.fixture(scope="module")
def awkward_home(tmp_path_factory):
    """Too long for a socket, under a closed directory, with characters that URLs give meaning."""
    home = tmp_path_factory.mktemp("closed") / ("Zoë's data, 100% & more?" + "x" * 90)
    yield home
    Path(Redis(home).url().removeprefix("unix://")).parents[1].unlink()


@pytest.fixture(scope="module")
def server(awkward_home):
    postgres = Postgres(awkward_home, tied=True)
    with postgres.in_use():
        yield postgres


def value(url, query):
    with psycopg.connect(url) as connection:
        return connection.execute(query).fetchone()[0]


@pytest.mark.parametrize("setting", ["fsync", "synchronous_commit", "full_page_writes"])
def test_postgres_is_durable(server, setting):
    assert value(server.url(), f"SHOW {setting}") == "on"


def test_postgres_folds_the_case_of_every_letter(server):
    assert value(server.url(), "SELECT lower('ÉÖ')") == "éö"


def test_the_applications_role_has_no_special_rights(server):
    query = "SELECT rolsuper OR rolcreaterole OR rolcreatedb FROM pg_roles WHERE rolname = user"
    assert value(server.url(), query) is False


def test_no_other_role_can_connect_to_the_applications_database(server):
    with psycopg.connect(server.superuser_url()) as connection:
        connection.execute("CREATE ROLE stranger LOGIN")
    with pytest.raises(psycopg.OperationalError, match="permission denied for database"):
        psycopg.connect(server.url(role="stranger"))


def test_the_servers_have_no_port_and_their_sockets_are_closed_to_others(server, awkward_home):
    broker = Redis(awkward_home, tied=True)
    with broker.in_use(), redis.Redis.from_url(broker.url()) as client:
        assert client.config_get("port") == {"port": "0"}
    assert value(server.superuser_url(), "SHOW listen_addresses") == ""
    for directory in (server.directory, broker.directory):
        assert (directory.stat().st_uid, directory.stat().st_mode & 0o777) == (os.geteuid(), 0o700)


def test_a_killed_postgres_comes_back_with_its_data_though_its_pid_was_reused(server):
    with psycopg.connect(server.url()) as connection:
        connection.execute("CREATE TABLE kept AS SELECT 42")
    server.process.kill()
    stale = server.data / "postmaster.pid"
    owner = {"user": stale.stat().st_uid} if os.geteuid() == 0 else {}
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, **owner) as bystander:
        stale.write_text(f"{bystander.pid}\n" + stale.read_text().partition("\n")[2])
        server.start()
    assert value(server.url(), "TABLE kept") == 42


def test_the_last_user_of_a_server_stops_it(awkward_home):
    first, second = Redis(awkward_home, tied=True), Redis(awkward_home, tied=True)
    starter = first.in_use()
    starter.__enter__()
    with second.in_use():
        starter.__exit__(None, None, None)
        assert second.answers()
    assert not second.process.running


def test_a_server_that_cannot_start_says_why(awkward_home, tmp_path, monkeypatch):
    broken = tmp_path / "redis-server"
    broken.write_text("#!/bin/sh\necho 'FATAL: no room'\n")
    broken.chmod(0o700)
    monkeypatch.setattr(programs, "redis", lambda: broken)
    with pytest.raises(Refusal, match="Redis did not start: FATAL: no room"):
        Redis(awkward_home).start()


def test_a_stale_pid_file_gets_nobody_signalled(tmp_path):
    process = Process("gone", tmp_path)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        (tmp_path / "run" / "gone.pid").write_text(str(bystander.pid))
        process.stop()
    assert bystander.returncode == 0


def test_a_process_that_ignores_the_request_to_stop_is_killed(tmp_path):
    process = Process("stubborn", tmp_path, stop_signal=0)
    process.start([sys.executable, "-Sc", "import time; time.sleep(60)"], tied=False)
    pid = process.pid
    Process("stubborn", tmp_path, stop_signal=0).stop(grace_seconds=0.05)
    assert process.wait(0)
    assert not psutil.pid_exists(pid)


def test_data_of_another_major_version_gets_its_own_postgres(monkeypatch):
    monkeypatch.setattr(programs, "fetched", lambda *package: package)
    assert programs.postgres.__wrapped__(99) == ("postgresql", "99")
