"""Roles and databases, each closed to all but those who are named."""

from typing import Any

from psycopg import Connection
from psycopg.sql import SQL, Identifier


def ensure_role(connection: Connection[Any], name: str) -> None:
    if not connection.execute("SELECT 1 FROM pg_roles WHERE rolname = %s", [name]).fetchone():
        connection.execute(SQL("CREATE ROLE {} LOGIN").format(Identifier(name)))


def ensure_database(connection: Connection[Any], name: str, *, owner: str) -> None:
    query = "SELECT datacl IS NOT NULL FROM pg_database WHERE datname = %s"
    found = connection.execute(query, [name]).fetchone()
    if not found:
        create = SQL("CREATE DATABASE {} OWNER {}")
        connection.execute(create.format(Identifier(name), Identifier(owner)))
    if not found or not found[0]:
        connection.execute(SQL("REVOKE ALL ON DATABASE {} FROM PUBLIC").format(Identifier(name)))
