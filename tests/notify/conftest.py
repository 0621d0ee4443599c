import pytest

from tests.notify.receivers import http_server, mail_server


@pytest.fixture
def mailbox(settings):
    with mail_server(settings) as mailbox:
        yield mailbox


@pytest.fixture
def endpoint():
    with http_server() as endpoint:
        yield endpoint
