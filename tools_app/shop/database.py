"""The shop's database: installing it, reading from it and changing it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from typing import Any

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from tools_app.definition import Context, ToolError
from tools_app.postgres import CONNECT_SECONDS, committing, pool

INSTALL_LOCK = 0x73686F70  # "shop"

Row = dict[str, Any]


def install(url: str, reader_url: str | None = None) -> None:
    """Create and fill the `shop` schema unless it exists, and let the reader's role read it."""
    reader_url = reader_url or os.environ.get("AGENTDASH_SHOP_READER_URL")
    with psycopg.connect(url, connect_timeout=CONNECT_SECONDS) as connection:
        _ensure_schema(connection)
        if reader_url:
            reader = sql.Identifier(str(conninfo_to_dict(reader_url)["user"]))
            for grant in ("USAGE ON SCHEMA shop", "SELECT ON ALL TABLES IN SCHEMA shop"):
                connection.execute(sql.SQL(f"GRANT {grant} TO {{}}").format(reader))


def reset(url: str) -> None:
    """Put the shop's first data back."""
    with psycopg.connect(url, connect_timeout=CONNECT_SECONDS) as connection:
        _ensure_schema(connection)
        for table in ("transfers", "orders", "customers", "products", "accounts"):
            connection.execute(f"DELETE FROM shop.{table}")
        connection.execute("ALTER TABLE shop.transfers ALTER id RESTART")
        connection.execute(_script("seed.sql"))


def read(query: str, *params: Any) -> list[Row]:
    connections = pool(_url())
    try:
        with connections.connection() as connection:
            return connection.execute(query, params).fetchall()
    except psycopg.OperationalError:  # After a restart of Postgres, every kept connection is dead.
        connections.check()
        with connections.connection() as connection:
            return connection.execute(query, params).fetchall()


@contextmanager
def changing() -> Iterator[psycopg.Connection[Row]]:
    connections = pool(_url())
    connections.check()
    with connections.connection() as connection, committing(connection):
        yield connection


def ensure_unchanged(context: Context, facts: Mapping[str, Any]) -> None:
    """Compare, under the row's lock, what was approved with what is there now."""
    for name, approved in context.facts.items():
        if facts.get(name) != approved:
            raise ToolError(
                f"`{name}` changed from {approved} to {facts.get(name)} since this call was "
                "approved. Nothing was changed."
            )


def _url() -> str:
    if url := os.environ.get("AGENTDASH_SHOP_DATABASE_URL") or os.environ.get(
        "AGENTDASH_DATABASE_URL"
    ):
        _install_once(url)
        return url
    raise ToolError("The sample shop needs AGENTDASH_SHOP_DATABASE_URL or AGENTDASH_DATABASE_URL.")


@cache
def _install_once(url: str) -> None:
    with psycopg.connect(url, connect_timeout=CONNECT_SECONDS) as connection:
        _ensure_schema(connection)


def _ensure_schema(connection: psycopg.Connection[Any]) -> None:
    connection.execute("SELECT pg_advisory_xact_lock(%s)", [INSTALL_LOCK])
    if not connection.execute("SELECT FROM pg_namespace WHERE nspname = 'shop'").rowcount:
        connection.execute(_script("schema.sql"))
        connection.execute(_script("seed.sql"))


def _script(name: str) -> str:
    return files("tools_app.shop").joinpath(name).read_text(encoding="utf-8")
