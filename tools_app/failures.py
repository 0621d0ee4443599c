"""Tell from an exception whether a request may have reached its server.

Classes are known by name, so that no client library has to be imported.
"""

from collections.abc import Iterator

NEVER_SENT = {
    "ConnectionRefusedError",
    "gaierror",
    "SSLCertVerificationError",
    "ConnectError",  # httpx
    "ConnectTimeout",  # httpx, requests
    "PoolTimeout",  # httpx, psycopg
    "ConnectTimeoutError",  # urllib3, botocore
    "NewConnectionError",  # urllib3
    "ClientConnectorError",  # aiohttp
    "ConnectionTimeoutError",  # aiohttp
    "ConnectionTimeout",  # psycopg
}
UNANSWERED = {
    "ConnectionError",
    "IncompleteRead",
    "IncompleteReadError",
    "BadStatusLine",
    "SSLEOFError",
    "NetworkError",  # httpx
    "RemoteProtocolError",  # httpx
    "DecodingError",  # httpx
    "ProtocolError",  # urllib3
    "APIConnectionError",  # generated API clients
    "ClientConnectionError",  # aiohttp
    "ClientPayloadError",  # aiohttp
    "ConnectionClosedError",  # botocore, mcp
    "SMTPServerDisconnected",
    "CancelledError",
}


def may_have_arrived(error: BaseException) -> bool:
    """True for a timeout, a broken connection or a 5xx anywhere among the causes of `error`."""
    for cause in _causes(error):
        if isinstance(cause, BaseExceptionGroup):
            return any(may_have_arrived(member) for member in cause.exceptions)
    # A retry that was refused does not undo an attempt that timed out, so the root cause decides.
    verdicts = [verdict for cause in _causes(error) if (verdict := _verdict(cause)) is not None]
    return bool(verdicts) and verdicts[-1] and not _was_connecting(error)


def describe(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _verdict(error: BaseException) -> bool | None:
    names = _class_names(error)
    if names & NEVER_SENT:
        return False
    if names & UNANSWERED or any("Timeout" in name for name in names):
        return True
    if "OperationalError" in names and type(error).__module__.startswith("psycopg"):
        state = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
        if state is None:
            return not str(error).startswith(("connection failed", "connection to server"))
        return state.startswith(("08", "57P"))
    status = getattr(getattr(error, "response", error), "status_code", None)
    status = status or getattr(error, "status", None)
    return True if isinstance(status, int) and 500 <= status < 600 else None


def _was_connecting(error: BaseException) -> bool:
    """A client wraps the socket's own timeout or reset in a class that says when it happened."""
    causes = list(_causes(error))
    while causes and type(causes[-1]).__module__.split(".")[0] in {"builtins", "asyncio", "ssl"}:
        causes.pop()
    return bool(causes) and bool(_class_names(causes[-1]) & NEVER_SENT)


def _class_names(error: BaseException) -> set[str]:
    return {kind.__name__ for kind in type(error).__mro__}


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
