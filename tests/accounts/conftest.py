import json
import runpy

import pytest
from django.test import Client

from agentdash.audit.models import Event
from tests.accounts.signing_in import PASSWORD


@pytest.fixture
def events(db):
    """events("account.") gives the bodies of the events whose type starts so."""

    def matching(prefix=""):
        rows = Event.objects.filter(type__startswith=prefix).order_by("pk")
        return [json.loads(row.body) for row in rows]

    return matching


@pytest.fixture
def browser_of(db):
    def signed_in(user):
        client = Client()
        client.force_login(user)
        return client

    return signed_in


@pytest.fixture
def with_password():
    def give(user):
        user.set_password(PASSWORD)
        user.save()
        return user

    return give


@pytest.fixture
def settings_from(monkeypatch):
    """The settings that these AGENTDASH_* variables lead to."""

    def load(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"AGENTDASH_{name}", value)
        import agentdash.settings

        return runpy.run_path(agentdash.settings.__file__)

    return load
