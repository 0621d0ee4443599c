import pytest

from tests.harness.cast import CAST
from tests.harness.stack import Stack


@pytest.fixture(scope="package")
def shop():
    """`agentdash up` as a newcomer gets it. These tests restart it, so it is theirs alone."""
    with Stack() as stack:
        stack.up()
        stack.add_users(CAST | {"cy": {"roles": ["operator", "approver"], "groups": ["finance"]}})
        yield stack
