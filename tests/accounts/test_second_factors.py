import re
from types import SimpleNamespace

import pytest
from allauth.mfa.models import Authenticator
from django.test import Client
from playwright.sync_api import expect

from agentdash.accounts import credentials
from tests.accounts.signing_in import (
    PASSWORD,
    add_passkey_device,
    code,
    is_signed_in,
    set_up_app,
    sign_in,
)

FACTORS = "/profile/second-factors/"


@pytest.fixture
def approver(abe, with_password, settings):
    settings.SECOND_FACTOR_ROLES = ["approver"]
    return with_password(abe)


def test_a_role_that_needs_a_factor_reaches_nothing_without_one(
    client, approver, olga, browser_of, events
):
    sign_in(client, "abe")
    assert client.get("/profile/").url.startswith(FACTORS)
    assert client.post("/profile/tokens/", {"name": "x", "days": 1}).url.startswith(FACTORS)
    assert "needs a second factor" in client.get(FACTORS).text

    set_up_app(client)

    assert is_signed_in(client) and is_signed_in(browser_of(olga))
    assert {e["data"]["credential"] for e in events("account.credential")} == {
        "totp",
        "recovery_codes",
    }


def test_the_code_is_asked_for_at_every_sign_in(client, approver, browser_of, events):
    key = set_up_app(browser_of(approver))

    assert sign_in(client, "abe").url == "/accounts/login/code/"
    assert client.post("/accounts/login/code/", {"code": "12"}).status_code == 200
    assert "Use a passkey" not in client.get("/accounts/login/code/").text
    client.post("/accounts/login/code/", {"code": " ".join(re.findall("...", code(key)))})

    assert is_signed_in(client)
    assert [event["data"]["method"] for event in events("account.sign")] == [
        "second_factor",
        "password+totp",
    ]
    assert key not in str(list(Authenticator.objects.values()))


def test_guessing_codes_locks_out_even_the_right_one(client, approver, browser_of):
    key = set_up_app(browser_of(approver))
    sign_in(client, "abe")
    for _ in range(5):
        client.post("/accounts/login/code/", {"code": "12"})

    assert "Too many" in client.post("/accounts/login/code/", {"code": code(key)}).text
    assert not is_signed_in(client)


def test_a_password_alone_is_not_a_sign_in(client, approver, browser_of):
    set_up_app(browser_of(approver))
    sign_in(client, "abe")
    assert not is_signed_in(client)


def test_a_password_link_does_not_skip_the_code(client, approver, browser_of):
    set_up_app(browser_of(approver))
    link = credentials.issue_link(approver.pk, actor=None)
    response = client.post(link, {"new_password1": PASSWORD, "new_password2": PASSWORD})
    assert response.url == "/accounts/login/code/"
    assert not is_signed_in(client)


def test_a_session_older_than_the_factor_cannot_add_its_own(approver, browser_of):
    thief = browser_of(approver)
    thief.post("/accounts/confirm/", {"password": PASSWORD})
    set_up_app(browser_of(approver))
    assert thief.get(f"{FACTORS}passkeys/new/").url.startswith("/accounts/login/")


def test_a_recovery_code_is_shown_once_and_works_once(approver, browser_of):
    client = browser_of(approver)
    set_up_app(client)
    [recovery, *_] = re.findall(r"\b\d{8}\b", client.get(f"{FACTORS}codes/").text)
    assert recovery not in client.get(f"{FACTORS}codes/").text

    for works in (True, False):
        sign_in(client := Client(), "abe")
        client.post("/accounts/login/code/", {"code": recovery})
        assert is_signed_in(client) == works


def test_the_last_factor_cannot_be_removed_while_it_is_required(approver, browser_of, settings):
    client = browser_of(approver)
    set_up_app(client)
    assert client.post(f"{FACTORS}app/removal/").status_code == 200
    assert Authenticator.objects.exists()

    settings.SECOND_FACTOR_ROLES = []
    assert client.post(f"{FACTORS}app/removal/").status_code == 302
    assert not Authenticator.objects.exists()


def test_an_admin_clears_lost_factors_and_becomes_a_sponsor(approver, ada, browser_of):
    lost = browser_of(approver)
    set_up_app(lost)

    browser_of(ada).post(f"/people/{approver.pk}/second-factors/")

    approver.refresh_from_db()
    assert (Authenticator.objects.count(), approver.sponsor_ids) == (0, [ada.pk])
    assert not is_signed_in(lost)


def come_back_signed_out(page):
    page.goto("about:blank")  # A live page would notice the lost cookie, and leave by itself.
    page.context.clear_cookies()
    page.goto("/profile/")


def test_a_passkey_enrols_and_signs_in_under_the_csp(site, visit, approver, events):
    named_site = SimpleNamespace(url=site.url.replace("127.0.0.1", "localhost"))
    page = visit(named_site, None, "/profile/")
    add_passkey_device(page)

    page.get_by_label("Username").fill("abe")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Add a passkey").click()
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Confirm").click()
    page.get_by_role("button", name="Add a passkey").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Recovery codes")

    come_back_signed_out(page)
    page.get_by_role("button", name="Use a passkey").click()
    expect(page.get_by_role("button", name="Sign out", exact=True)).to_be_visible()
    assert events("account.signed_in")[-1]["data"]["method"] == "webauthn"

    come_back_signed_out(page)
    page.get_by_label("Username").fill("abe")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("One more step")
    page.get_by_role("button", name="Use a passkey").click()
    expect(page.get_by_role("button", name="Sign out", exact=True)).to_be_visible()
    assert events("account.signed_in")[-1]["data"]["method"] == "password+webauthn"
