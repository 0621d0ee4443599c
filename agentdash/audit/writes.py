"""Collect the writes of one transaction and send them to Postgres as a single statement."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import Any, TypeVar

import orjson
from django.db import connection
from django.db.models import Model

Row = TypeVar("Row", bound=Model)


class Writes:
    """Pending writes. Queries do not see them until `flush`, so read first and write after."""

    def __init__(self) -> None:
        self._inserts: dict[type[Model], list[Model]] = defaultdict(list)
        self._ensured: list[Model] = []
        self._updates: dict[Model, set[str]] = defaultdict(set)
        self._sums: dict[tuple[type[Model], tuple[tuple[str, Any], ...]], dict[str, Any]] = {}

    def insert(self, row: Row) -> Row:
        """Insert `row` as it stands at the flush. An id that Postgres assigns is not read back."""
        self._inserts[type(row)].append(row)
        return row

    def ensure(self, row: Model) -> None:
        """Insert `row` unless its key is already there."""
        self._ensured.append(row)

    def update(self, row: Model, **values: Any) -> None:
        """Set fields on `row`, now in memory and at the flush in Postgres."""
        for name, value in values.items():
            setattr(row, name, value)
        if not row._state.adding:
            self._updates[row].update(values)

    def add(self, model: type[Model], key: dict[str, Any], **amounts: Any) -> None:
        """Add to the counters of the row with this unique key, creating it if need be."""
        sums = self._sums.setdefault((model, tuple(key.items())), {})
        for name, amount in amounts.items():
            sums[name] = sums.get(name, 0) + amount

    def flush(self) -> None:
        statements: list[str] = []
        params: list[Any] = []
        for model, rows in self._inserts.items():
            statements.append(_insert_sql(model))
            params.append(_encode([_values(row, _columns(model)) for row in rows]))
        for row in self._ensured:
            statements.append(f"{_insert_sql(type(row))} ON CONFLICT DO NOTHING")
            params.append(_encode([_values(row, _columns(type(row)))]))
        for row, fields in self._updates.items():
            columns = _columns(type(row), frozenset(fields))
            statements.append(_update_sql(type(row), columns))
            params += [_encode(_values(row, columns)), row.pk]
        for (model, key), sums in self._sums.items():
            statements.append(_add_sql(model, tuple(dict(key)), tuple(sums)))
            params.append(_encode([_values(model(**dict(key), **sums), _columns(model))]))
        if not statements:
            return
        parts = ", ".join(f"w{number} AS ({sql})" for number, sql in enumerate(statements))
        with connection.cursor() as cursor:
            cursor.execute(f"WITH {parts} SELECT", params)
        for rows in self._inserts.values():
            for row in rows:
                row._state.adding, row._state.db = False, connection.alias
        self._inserts.clear()
        self._ensured.clear()
        self._updates.clear()
        self._sums.clear()


@cache
def _columns(model: type[Model], names: frozenset[str] | None = None) -> tuple[str, ...]:
    return tuple(
        field.attname
        for field in model._meta.concrete_fields
        if field is not model._meta.auto_field
        and (names is None or field.name in names or field.attname in names)
    )


@cache
def _insert_sql(model: type[Model]) -> str:
    table, columns = model._meta.db_table, _quote(_columns(model))
    rows = f"json_populate_recordset(NULL::{table}, %s)"
    return f"INSERT INTO {table} ({columns}) SELECT {columns} FROM {rows}"


@cache
def _update_sql(model: type[Model], names: tuple[str, ...]) -> str:
    table, columns = model._meta.db_table, _quote(names)
    values = f"SELECT {columns} FROM json_populate_record(NULL::{table}, %s)"
    return f"UPDATE {table} SET ({columns}) = ({values}) WHERE id = %s"


@cache
def _add_sql(model: type[Model], key: tuple[str, ...], counters: tuple[str, ...]) -> str:
    table = model._meta.db_table
    sums = ", ".join(f'"{name}" = {table}."{name}" + excluded."{name}"' for name in counters)
    return f"{_insert_sql(model)} ON CONFLICT ({_quote(key)}) DO UPDATE SET {sums}"


def _quote(columns: Iterable[str]) -> str:
    return ",".join(f'"{column}"' for column in columns)


def _values(row: Model, columns: Iterable[str]) -> dict[str, Any]:
    return {column: row.__dict__[column] for column in columns}


def _encode(value: Any) -> str:
    return orjson.dumps(value, default=str).decode()
