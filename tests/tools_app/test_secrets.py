import base64
import json
import logging
from urllib.parse import quote, quote_plus

import pytest

from tools_app.definition import ToolError
from tools_app.secrets import expand, redact, redact_logs, remember

SECRET = 'tok/en+"9f3 é&a1c0de77'


@pytest.mark.parametrize(
    "spell",
    [
        str,
        quote,
        quote_plus,
        lambda secret: json.dumps(secret)[1:-1],
        lambda secret: json.dumps(secret)[1:-1].replace("/", "\\/"),
        lambda secret: json.dumps(json.dumps(secret, ensure_ascii=False)[1:-1])[1:-1],
        lambda secret: base64.b64encode(secret.encode()).decode(),
    ],
)
def test_an_echo_is_removed_however_it_is_spelled(spell):
    remember(SECRET)
    assert redact(f"bad key {spell(SECRET)}.") == "bad key [secret]."


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_secret_inside_basic_credentials_is_removed(user):
    remember(SECRET)
    left = redact(base64.b64encode(f"{user}:{SECRET}!".encode()).decode())
    assert "[secret]" in left
    assert len(left.replace("[secret]", "")) < 12


@pytest.mark.parametrize(
    "value",
    ["postgresql://app:hunter%232x@db/sales", "host=db password='hunter#2x'", "Bearer hunter#2x"],
)
def test_the_password_in_a_variable_is_a_secret_by_itself(monkeypatch, value):
    monkeypatch.setenv("VALUE", f"{value}\n")
    assert expand("<${VALUE}>") == f"<{value}>"
    assert redact("wrong: hunter#2x") == "wrong: [secret]"


def test_a_short_value_does_not_spoil_the_words_that_hold_it():
    remember("prod")
    remember("eu")
    assert redact("product prod eu") == "product [secret] eu"


def test_a_missing_variable_is_named():
    with pytest.raises(ToolError, match="NO_SUCH_KEY is not set"):
        expand("${NO_SUCH_KEY}")


def test_logs_hold_no_secret(caplog):
    redact_logs()
    remember(SECRET)
    try:
        raise ValueError(SECRET)
    except ValueError:
        logging.getLogger("library").exception("GET %s", SECRET)
    assert "GET [secret]" in caplog.text
    assert "a1c0de77" not in caplog.text
