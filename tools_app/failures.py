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
    "ClientConnectorError",  # aiohttp
    "ConnectionTimeoutError",  # aiohttp
    "ConnectionTimeout",  # psycopg
}
# Libraries raise these for a connection that was refused and for one that broke.
EITHER = {"ConnectionError", "APIConnectionError", "ClientConnectionError"}
UNANSWERED = {
    "BrokenPipeError",
    "ConnectionAbortedError",
    "ConnectionResetError",
    "CancelledError",
    "BadStatusLine",
    "IncompleteRead",
    "IncompleteReadError",
    "SMTPServerDisconnected",
    "SSLEOFError",
    "DecodingError",  # httpx
    "NetworkError",  # httpx
    "ProtocolError",  # httpx, urllib3
    "ClientPayloadError",  # aiohttp
    "ConnectionClosedError",  # botocore, mcp
}
SOCKET_MODULES = {"asyncio", "builtins", "ssl"}


def may_have_arrived(error: BaseException) -> bool:
    """True for a timeout, a broken connection or a 5xx anywhere among the causes of `error`."""
    is_suspect = is_connecting = False
    for cause in _causes(error):
        if isinstance(cause, BaseExceptionGroup):
            return any(map(may_have_arrived, cause.exceptions))
        names = {kind.__name__ for kind in type(cause).__mro__}
        is_from_socket = type(cause).__module__.partition(".")[0] in SOCKET_MODULES
        if names & NEVER_SENT:
            is_suspect, is_connecting = False, not is_from_socket
        elif is_connecting and is_from_socket:
            continue  # The socket's own error, which the library above says came while connecting.
        elif names & UNANSWERED or _timed_out(names) or _lost_postgres(cause) or _is_5xx(cause):
            return True
        elif names & EITHER:
            is_suspect = True
    return is_suspect


def describe(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _timed_out(names: set[str]) -> bool:
    return any("Timeout" in name for name in names)


def _lost_postgres(error: BaseException) -> bool:
    if not type(error).__module__.startswith("psycopg"):
        return False
    if state := getattr(error, "sqlstate", None) or getattr(error, "pgcode", None):
        return state.startswith(("08", "57P"))
    never_connected = str(error).startswith(
        ("connection failed", "connection is bad", "connection to")
    )
    return type(error).__name__ == "OperationalError" and not never_connected


def _is_5xx(error: BaseException) -> bool:
    holder = getattr(error, "response", error)
    status = getattr(holder, "status_code", None) or getattr(holder, "status", None)
    return isinstance(status, int) and 500 <= status < 600


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
