"""Postgres and Redis for a command: the ones that the settings name, or else private ones."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import psycopg
from django.db import connection

from agentdash import environment, home
from agentdash.local.postgres import Postgres
from agentdash.local.redis import Redis
from agentdash.local.server import Server
from agentdash.refusals import Refusal

NOT_MIGRATED = "The database is not up to date: run `agentdash up` or `agentdash migrate` first."


@contextmanager
def in_use(*, tied: bool = False) -> Iterator[list[Server]]:
    """Yield the private servers that this needed, running."""
    servers: list[Server] = []
    if not environment.text("AGENTDASH_DATABASE_URL"):
        servers.append(Postgres(home.directory(), tied=tied))
        os.environ["AGENTDASH_DATABASE_URL"] = home.private_database_url()
    if not environment.text("AGENTDASH_REDIS_URL"):
        servers.append(Redis(home.directory(), tied=tied))
        os.environ["AGENTDASH_REDIS_URL"] = home.private_redis_url()
    with ExitStack() as stack:
        for server in servers:
            stack.enter_context(server.in_use())
        stack.callback(connection.close_pool)
        _reach_database()
        yield servers


def unreachable(error: Exception) -> Refusal:
    cause = str(error).strip().partition("\n")[0].removeprefix("connection failed: ")
    return Refusal(f"Cannot use the database ({cause}): check AGENTDASH_DATABASE_URL.")


def _reach_database() -> None:
    """Go around the pool, which would try for a long time and then not say why it failed."""
    try:
        psycopg.connect(**connection.get_connection_params()).close()
    except psycopg.Error as error:
        raise unreachable(error) from error
