from contextlib import ExitStack

import httpx2
import pytest

from agentdash.accounts.tokens import create_token
from tests.harness.model import use


@pytest.fixture
def api(site, desk):
    """api(user) is a client of the real web application. `desk` does the worker's part."""
    with ExitStack() as clients:
        made = {}

        def client_for(user=None):
            if user not in made:
                token = user and create_token(user.pk, actor=None)
                client = httpx2.Client(
                    base_url=f"{site.url}/api/v1/",
                    headers={"Authorization": f"Bearer {token}"} if user else {},
                    timeout=30,
                    trust_env=False,
                    verify=False,
                )
                made[user] = clients.enter_context(client)
            return made[user]

        yield client_for


@pytest.fixture
def refund(desk, api, olga):
    """A refund that Olga asked for and that waits for approval, as the API shows it."""
    run = desk.ask([use("refund", order="A-17", amount=500)], "Refunded.")
    return api(olga).get(f"runs/{run.pk}").json()["calls"][0]
