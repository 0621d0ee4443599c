"""Postgres and Redis for a command: the ones that the settings name, or else private ones."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import psycopg
import redis
from django.conf import settings
from django.db import connection

from agentdash import environment, home
from agentdash.local.postgres import Postgres
from agentdash.local.redis import Redis
from agentdash.local.server import Server
from agentdash.refusals import Refusal

NOT_MIGRATED = "The database is not up to date: run `agentdash up` or `agentdash migrate` first."


@contextmanager
def in_use() -> Iterator[list[Server]]:
    """Yield the private servers that this needed, running."""
    servers: list[Server] = []
    if not environment.text("AGENTDASH_DATABASE_URL"):
        servers.append(Postgres(home.directory()))
        os.environ["AGENTDASH_DATABASE_URL"] = home.private_database_url()
    if not environment.text("AGENTDASH_REDIS_URL"):
        servers.append(Redis(home.directory()))
        os.environ["AGENTDASH_REDIS_URL"] = home.private_redis_url()
    with ExitStack() as stack:
        for server in servers:
            stack.enter_context(server.in_use())
        stack.callback(close_pool)
        _reach_database()
        yield servers


def environment_for_children() -> dict[str, str]:
    """Without the private servers' URLs, so that a child counts as one of their users."""
    private = (home.private_database_url(), home.private_redis_url())
    return {name: value for name, value in os.environ.items() if value not in private}


def close_pool() -> None:
    connection.close()
    connection.close_pool()  # type: ignore[attr-defined]


def reach_redis() -> None:
    try:
        with redis.Redis.from_url(settings.REDIS_URL, socket_timeout=5, retry=None) as client:
            client.ping()
    except redis.RedisError as error:
        cause = str(error).rstrip(".")
        raise Refusal(f"Cannot use Redis ({cause}): check AGENTDASH_REDIS_URL.") from error


def unusable(error: Exception) -> Refusal:
    cause = str(error).strip().partition("\n")[0].removeprefix("connection failed: ")
    return Refusal(f"Cannot use the database ({cause}): check AGENTDASH_DATABASE_URL.")


def _reach_database() -> None:
    """Go around the pool, which would try for a long time and then not say why it failed."""
    try:
        psycopg.connect(**connection.get_connection_params()).close()
    except psycopg.Error as error:
        raise unusable(error) from error
