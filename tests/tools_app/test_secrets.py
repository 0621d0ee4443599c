import base64
import html
import json
import logging
from urllib.parse import quote, quote_plus

import pytest

from tools_app.definition import ToolError
from tools_app.secrets import expand, expand_url, forget, redact, redact_logs, remember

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
        lambda secret: quote(base64.b64encode(secret.encode())),
        lambda secret: quote(quote(secret)),
        lambda secret: repr(secret.encode())[2:-1],
        html.escape,
        lambda secret: secret.replace("&", "\\u0026").replace("+", "\\u002B"),
        lambda secret: secret.replace("/", "&#x2F;").replace("+", "&#43;"),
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


def test_a_password_that_is_also_a_name_does_not_hide_that_name():
    remember("postgresql://shop:shop@db/shop")
    assert redact("shop.orders at postgresql://shop:shop@db/shop") == "shop.orders at [secret]"


def test_forgetting_a_token_keeps_the_others():
    remember("token-one")
    remember("token-two")
    forget("token-one")
    assert redact("token-one token-two") == "token-one [secret]"


def test_a_short_value_does_not_spoil_the_words_that_hold_it():
    remember("prod")
    remember("eu")
    assert redact("product prod eu") == "product [secret] eu"


def test_a_value_cannot_change_the_structure_of_the_url_that_holds_it(monkeypatch):
    monkeypatch.setenv("BASE", "https://a.example/v1/")
    monkeypatch.setenv("KEY", "p@ss/w#rd+")
    assert expand_url("${BASE}/x?key=${KEY}") == "https://a.example/v1/x?key=p%40ss%2Fw%23rd%2B"
    assert expand_url("postgresql://app:${KEY}@db/x") == "postgresql://app:p%40ss%2Fw%23rd%2B@db/x"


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
