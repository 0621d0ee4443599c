import pytest
from django.utils import timezone

from agentdash.accounts import tokens
from agentdash.accounts.models import Token, User
from agentdash.refusals import Conflict, Invalid, NotAllowed, NotFound


def test_a_token_names_its_owner_in_one_query(abe, django_assert_num_queries):
    raw = tokens.create_token(abe.pk, actor=abe)
    with django_assert_num_queries(1):
        user = tokens.authenticate(raw + "\n")
        assert (user, user.roles, user.groups) == (abe, ["approver"], ["finance"])
        assert user.created_at == abe.created_at


def test_neither_the_database_nor_the_log_holds_a_token(olga, events):
    raw = tokens.create_token(olga.pk, actor=None)
    assert raw[4:-4] not in f"{list(Token.objects.values())}{events()}"
    assert tokens.authenticate(Token.objects.get().digest) is None


def test_rubbish_is_nobodys_token(olga):
    raw = tokens.create_token(olga.pk, actor=None)
    for rubbish in ("", raw[:-1], raw.upper(), "\0", "\ud800", "x" * 100_000):
        assert tokens.authenticate(rubbish) is None


def test_a_token_expires(olga):
    raw = tokens.create_token(olga.pk, actor=None, days=1)
    token = Token.objects.get()
    assert (token.expires_at - token.created_at).days == 1
    Token.objects.update(expires_at=timezone.now())
    assert tokens.authenticate(raw) is None


def test_the_owner_or_an_admin_revokes_a_token(olga, abe, ada, events):
    raws = [tokens.create_token(olga.pk, actor=olga) for _ in range(2)]
    first, second = Token.objects.order_by("pk")

    with pytest.raises(NotAllowed):
        tokens.revoke_token(olga.pk, first.pk, actor=abe)
    with pytest.raises(NotFound):
        tokens.revoke_token(abe.pk, first.pk, actor=abe)
    tokens.revoke_token(olga.pk, first.pk, actor=olga)
    assert [tokens.authenticate(raw) for raw in raws] == [None, olga]
    tokens.revoke_token(olga.pk, second.pk, actor=ada)

    assert tokens.authenticate(raws[1]) is None
    assert [event["actor"]["name"] for event in events("token.revoked")] == ["olga", "ada"]


def test_an_admin_cannot_make_a_token_to_act_as_someone_else(ada, abe):
    with pytest.raises(NotAllowed):
        tokens.create_token(abe.pk, actor=ada)


def test_a_token_needs_a_sane_life_and_an_active_owner(olga):
    for days in (0, 10**12):
        with pytest.raises(Invalid):
            tokens.create_token(olga.pk, actor=None, days=days)
    raw = tokens.create_token(olga.pk, actor=None)
    User.objects.update(is_active=False)
    assert tokens.authenticate(raw) is None
    with pytest.raises(Conflict):
        tokens.create_token(olga.pk, actor=None)


def test_a_token_is_no_way_round_a_required_second_factor(abe, olga, settings):
    older = {user: tokens.create_token(user.pk, actor=None) for user in (abe, olga)}
    settings.SECOND_FACTOR_ROLES = ["approver"]

    assert [tokens.authenticate(raw) for raw in older.values()] == [None, olga]
    with pytest.raises(Conflict, match="second factor"):
        tokens.create_token(abe.pk, actor=None)
