from types import SimpleNamespace

import pytest

from agentdash.accounts import rates
from agentdash.refusals import TooMany
from tests.accounts.signing_in import is_signed_in, sign_in
from tests.harness.waiting import free_port


@pytest.fixture
def clock(monkeypatch, settings):
    settings.REQUESTS_PER_MINUTE = 60
    now = SimpleNamespace(seconds=600)
    monkeypatch.setattr(rates, "time", SimpleNamespace(time=lambda: now.seconds))
    monkeypatch.setattr(rates, "_current", rates._Minute(0))
    return now


def allowed(user):
    for count in range(1000):
        try:
            rates.check(user)
        except TooMany:
            return count
    return None


def test_one_user_is_refused_for_the_rest_of_the_minute(clock, olga, abe, browser_of):
    assert 60 <= allowed(olga) < 60 + rates.BATCH
    assert browser_of(olga).get("/profile/").status_code == 429
    assert is_signed_in(browser_of(abe))
    clock.seconds += 60
    assert is_signed_in(browser_of(olga))


def test_processes_share_the_count(clock, olga, monkeypatch):
    allowed(olga)
    monkeypatch.setattr(rates, "_current", rates._Minute(0))
    assert allowed(olga) < rates.BATCH


def test_pages_and_limits_work_without_redis(clock, client, olga, abe, with_password, settings):
    unreachable = [f"redis://127.0.0.1:{free_port()}"]
    settings.CACHES = {"default": settings.CACHES["default"] | {"LOCATION": unreachable}}

    sign_in(client, with_password(olga).username)
    assert is_signed_in(client)
    assert 60 <= allowed(abe) < 60 + rates.BATCH
    client.logout()
    answers = [sign_in(client, "stranger", "a guess").text for _ in range(6)]
    assert ["Too many" in answer for answer in answers] == [False] * 5 + [True]
