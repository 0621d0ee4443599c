import os
import secrets
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest

from agentdash import home
from agentdash.refusals import Refusal


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTDASH_HOME", str(tmp_path / "a home"))


def test_racing_processes_all_get_the_same_key():
    all_generating = Barrier(8)

    def generate():
        all_generating.wait(30)
        return secrets.token_hex()

    with ThreadPoolExecutor(8) as pool:
        keys = set(pool.map(lambda _: home.key("raced", generate), range(8)))
    assert keys == {(home.directory() / "keys" / "raced").read_text()}
    assert os.listdir(home.directory() / "keys") == ["raced"]


def test_keys_are_closed_to_other_users():
    home.secret_key()
    paths = [home.directory() / part for part in ("", "keys", "keys/secret")]
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o700, 0o700, 0o600]


def test_a_given_secret_key_is_used_and_nothing_is_written(monkeypatch):
    monkeypatch.setenv("AGENTDASH_SECRET_KEY", "given")
    assert home.secret_key() == "given"
    assert not home.directory().exists()


def test_an_emptied_key_is_refused_and_not_replaced():
    (home.subdirectory("keys") / "secret").write_text("\n")
    with pytest.raises(Refusal, match="is empty"):
        home.secret_key()


def test_a_home_that_cannot_be_made_names_the_variable():
    home.directory().write_text("a file")
    with pytest.raises(Refusal, match="AGENTDASH_HOME"):
        home.secret_key()


def test_the_local_url_is_the_last_one_served():
    assert home.local_url() == "http://127.0.0.1:8000"
    home.remember_local_url("http://127.0.0.1:8123")
    assert home.local_url() == "http://127.0.0.1:8123"


def test_a_socket_link_that_leads_elsewhere_is_refused(tmp_path):
    link = Path(home.private_redis_url().removeprefix("unix://")).parents[1]
    link.unlink()
    link.symlink_to(tmp_path)
    try:
        with pytest.raises(Refusal, match="is in the way"):
            home.private_database_url()
    finally:
        link.unlink()
