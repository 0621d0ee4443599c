import pytest
from django.core.management import CommandError, call_command

from agentdash.accounts import credentials, tokens
from agentdash.refusals import NotFound


@pytest.fixture
def run(db, capsys):
    def command(line):
        call_command(*line.split())
        return capsys.readouterr().out

    return command


def owner_of(link):
    return credentials.link_owner(link.strip().partition("?key=")[2])


def test_user_add_prints_only_the_link(run, settings):
    output = run("user add cy --role Approver --role operator --group a,b --group c --email c@x.io")

    assert output.startswith(settings.PUBLIC_URL) and output.count("\n") == 1
    user = owner_of(output)
    assert (user.roles, user.groups) == (["operator", "approver"], ["a", "b", "c"])
    assert (user.email, user.has_usable_password()) == ("c@x.io", False)


def test_user_add_needs_a_real_role(run):
    with pytest.raises(CommandError, match="--role"):
        run("user add cy")
    with pytest.raises(CommandError, match="auditor"):
        run("user add cy --role boss")


def test_user_link_replaces_the_earlier_link(run, olga):
    old, new = run("user link olga"), run("user link Olga")
    assert owner_of(new) == olga
    with pytest.raises(NotFound):
        owner_of(old)


def test_token_add_prints_only_the_token(run, olga):
    [line] = run("token add olga --label bridge --days 7").splitlines()
    assert tokens.authenticate(line) == olga


def test_a_mistyped_name_gets_the_nearest(run, audrey):
    with pytest.raises(NotFound, match="did you mean audrey"):
        run("token add audry")


def test_accounts_can_be_changed_and_listed_without_an_admin(run, olga, abe):
    run("user change olga --role admin")
    run("user deactivate abe")
    assert run("user list").splitlines() == [
        "abe\tinactive\tapprover\tfinance\tabe@example.com",
        "olga\tactive\tadmin\t\tolga@example.com",
    ]
