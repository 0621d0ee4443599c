from pathlib import Path

import pytest

from agentdash.accounts import actions, sample, tokens
from agentdash.accounts.models import Role, User
from agentdash.refusals import Conflict
from tests.accounts.signing_in import is_signed_in, sign_in


def switch(client, name):
    return client.post("/sample/account/", {"username": name})


def who(client):
    return client.get("/profile/").context["user"]


def test_one_link_reaches_every_role(db, client):
    client.get(sample.prepare())
    assert who(client).roles == ["operator"]

    seen = []
    for name, _role, _groups in sample.CAST:
        assert f'value="{name}"' in client.get("/profile/").text
        switch(client, name)
        seen += who(client).roles
    assert seen == ["operator", "approver", "approver", "auditor", "admin"]
    assert [user.groups for user in User.objects.holding(Role.APPROVER)] == [["finance"]] * 2
    assert not any(user.has_usable_password() for user in User.objects.all())


def test_preparing_again_keeps_the_link_and_the_accounts(db, events):
    link = sample.prepare()
    actions.change_account(sample.accounts()[0].pk, actor=None, groups=["mine"])
    assert sample.prepare() == link
    assert len(events("account.created")) == 5
    assert sample.accounts()[0].groups == ["mine"]


def test_only_the_exact_link_works(db, client):
    link = sample.prepare()
    for wrong in ("/sample/", link[:-1], "/sample/?key=%C3%A9"):
        assert client.get(wrong).status_code == 404


def test_the_switch_never_crosses_to_or_from_a_real_account(client, ada, browser_of):
    client.get(sample.prepare())
    assert switch(client, "ada").status_code == 404
    real = browser_of(ada)
    assert switch(real, "abe.sample").status_code == 404
    assert "/sample/account/" not in real.get("/profile/").text


def test_nothing_of_the_sample_works_under_another_configuration(
    db, client, settings, with_password
):
    link = sample.prepare()
    approver = with_password(User.objects.get(username="abe.sample"))
    token = tokens.create_token(approver.pk, actor=None)
    client.get(link)

    settings.CONFIG_FILE = Path("agentdash.toml")

    assert switch(client, "abe.sample").url.startswith("/accounts/login/")
    assert client.get(link).status_code == 404
    assert sign_in(client, "abe.sample").status_code == 403
    assert not is_signed_in(client)
    assert tokens.authenticate(token) is None
    assert not approver.has_role(Role.APPROVER)
    assert not User.objects.usable().exists()
    with pytest.raises(Conflict):
        sample.prepare()
