"""Secrets enter through `${VARIABLES}`, and are taken out of any text that echoes them."""

import base64
import json
import logging
import os
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

from tools_app.definition import ToolError

VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
MASK = "[secret]"
# A value like "80" or "eu" cannot be told from ordinary text, and "prod" is part of "product".
MIN_CHARS = 4
MIN_CHARS_INSIDE_WORDS = 8

_lock = threading.Lock()
_known: dict[str, set[str]] = {}
_spellings: tuple[str, ...] = ()


def expand(template: str) -> str:
    """Fill in `${VARIABLES}` and remember their values. Raises ToolError if one is not set."""
    return VARIABLE.sub(lambda match: _read(match[1]), template)


def expand_url(template: str) -> str:
    """`expand`, but a value that stands for a URL's password or in its query is quoted."""

    def fill(match: re.Match[str]) -> str:
        before, value, after = template[: match.start()], _read(match[1]), template[match.end() :]
        is_credential = re.search("://[^/]*$", before) and re.match("[^/]*@", after)
        if is_credential or ("?" in before and before.endswith("=")):
            return quote(value, safe="")
        return value.removesuffix("/") if after.startswith("/") else value

    return VARIABLE.sub(fill, template)


def remember(secret: str) -> None:
    """From now on `redact` removes this value."""
    if secret in _known or len(secret) < MIN_CHARS:
        return
    # A password that is also the name of its user or database would take that name out of results.
    parts = [part for part in _credentials_in(secret) if secret.count(part) < 2]
    spellings = {one for part in [secret, *parts] if len(part) >= MIN_CHARS for one in _spell(part)}
    with _lock:
        _sort_spellings(spellings)
        _known[secret] = spellings


def forget(secret: str) -> None:
    """For a token that has long expired, so that `redact` does not get slower for ever."""
    with _lock:
        _known.pop(secret, None)
        _sort_spellings(set())


def redact(text: str) -> str:
    """Replace every known secret, also where it is quoted, escaped or encoded."""
    for spelling in _spellings:
        if spelling not in text:
            continue
        if len(spelling) >= MIN_CHARS_INSIDE_WORDS:
            text = text.replace(spelling, MASK)
        else:
            text = re.sub(rf"(?<![^\W_]){re.escape(spelling)}(?![^\W_])", MASK, text)
    return text


def redact_values(value: Any) -> Any:
    """`redact` for every string in a JSON value."""
    if isinstance(value, dict):
        return {redact(key): redact_values(item) for key, item in value.items()}
    if isinstance(value, list):
        return [redact_values(item) for item in value]
    return redact(value) if isinstance(value, str) else value


def redact_logs() -> None:
    """Redact every log record of this process: HTTP clients, for one, log whole URLs."""
    if logging.getLogRecordFactory() is logging.LogRecord:
        logging.setLogRecordFactory(_RedactedRecord)


class _RedactedRecord(logging.LogRecord):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if _spellings and self.exc_info and (error := self.exc_info[1]):
            trace = logging.Formatter().formatException(self.exc_info)
            if redact(trace) != trace:
                stand_in = Exception(redact(repr(error))).with_traceback(error.__traceback__)
                self.exc_info = (Exception, stand_in, error.__traceback__)

    def getMessage(self) -> str:
        return redact(super().getMessage())


def _read(name: str) -> str:
    # A value read from a file or pasted into an environment file often ends with a line break.
    value = os.environ.get(name, "").strip()
    if not value:
        raise ToolError(f"The environment variable {name} is not set.")
    remember(value)
    return value


def _sort_spellings(more: set[str]) -> None:
    global _spellings
    _spellings = tuple(sorted(more.union(*_known.values()), key=len, reverse=True))


def _spell(secret: str) -> Iterator[str]:
    raw = os.fsencode(secret)
    escaped = {secret, repr(secret)[1:-1], repr(raw)[2:-1]}
    for _ in range(2):  # JSON inside a JSON string is escaped twice.
        for ascii_only in (True, False):
            escaped |= {json.dumps(text, ensure_ascii=ascii_only)[1:-1] for text in escaped}
        escaped |= {text.replace("/", "\\/") for text in escaped}
    yield from escaped
    for quoted in (quote(raw), quote(raw, safe=""), quote_plus(raw)):
        yield quoted
        yield re.sub("%..", lambda match: match[0].lower(), quoted)
    # Inside a longer value, such as "user:secret", base64 spells it in one of three ways.
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(raw).decode()
        for offset in range(3):
            encoded = encode(bytes(offset) + raw).decode()
            certain = encoded[(offset * 4 + 2) // 3 : (offset + len(raw)) * 4 // 3]
            if len(certain) >= MIN_CHARS_INSIDE_WORDS:
                yield certain


def _credentials_in(secret: str) -> Iterator[str]:
    """The part of a connection string or header value that a server may echo by itself."""
    if match := re.fullmatch(r"(?i:bearer|basic|token) +(\S+)", secret):
        yield match[1]
    if match := re.search(r"(?:^|\s)password\s*=\s*(?:'([^']+)'|(\S+))", secret):
        yield match[1] or match[2]
    with suppress(ValueError):
        url = urlsplit(secret)
        yield unquote(url.password or "")
        for name, value in parse_qsl(url.query):
            if re.search("password|secret|token|key", name, re.IGNORECASE):
                yield value
