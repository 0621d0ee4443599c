"""Find entries by their terms, newest first, as quickly for a common word as for a rare one.

A GIN index cannot return rows in order, so a common word would cost a visit to every match.
Entries are therefore grouped by number into segments, and a term has another key in each: a
search asks one segment after another and stops when it has enough. A segment has only 16 keys
for each entry, which keeps the index small; the terms themselves settle the few collisions.
The migration's `oversight_keys` gives the keys, and has the same segments as `_segments`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, Self

from django.db.models import Max, Min

from agentdash.accounts.models import User
from agentdash.oversight.models import Hour, Searchable
from agentdash.oversight.words import as_array, label
from tools_app.values import clean_text

# Segments double in size from the first to the second.
SMALLEST_SEGMENT, LARGEST_SEGMENT = 256, 16_384


@dataclass(frozen=True)
class Lookup:
    """The entries, among these numbers and times, that have every term of any one alternative."""

    model: type[Searchable]
    numbers: range
    since: datetime | None = None
    until: datetime | None = None
    alternatives: list[set[int]] = field(default_factory=lambda: [set()])

    @classmethod
    def of(
        cls, model: type[Searchable], since: datetime | None = None, until: datetime | None = None
    ) -> Self:
        if not (since or until):
            return cls(model, range(model.next_number()))
        hours = Hour.objects.filter(entries=model._meta.db_table)
        hours = hours.filter(start__gt=since - timedelta(hours=1)) if since else hours
        hours = hours.filter(start__lt=until) if until else hours
        lowest, highest = hours.aggregate(
            lowest=Min("lowest", default=0), highest=Max("highest", default=-1)
        ).values()
        return cls(model, range(lowest, highest + 1), since, until)

    def by_person(self, part: str, name: str) -> Self:
        """Narrowed to whoever had this name at the time, and whoever has it now."""
        if not (name := clean_text(name).strip()):
            return self
        ids = User.objects.named(name).values_list("pk", flat=True)
        return self.having(
            {label(part, name.casefold())}, *({label(f"{part} id", id)} for id in ids)
        )

    def having(self, *alternatives: set[int]) -> Self:
        """Narrowed to those that also have every term of any one of these."""
        product = [ours | theirs for ours in self.alternatives for theirs in alternatives]
        return replace(self, alternatives=product)

    def below(self, number: int | None) -> Self:
        stop = self.numbers.stop if number is None else min(number, self.numbers.stop)
        return replace(self, numbers=range(self.numbers.start, stop))

    def select(
        self, columns: str, *, limit: int | None = None, newest_first: bool = True
    ) -> tuple[str, list[Any]]:
        """A query and its parameters. `columns` begins with `number`."""
        table = self.model._meta.db_table
        bounds: list[Any] = [self.numbers.start, self.numbers.stop]
        bounds += [self.since or "-infinity", self.until or "infinity"]
        in_time = "at >= %s::timestamptz AND at < %s::timestamptz"
        if not self.alternatives:
            return f"SELECT {columns} FROM {table} WHERE false", []
        if not all(self.alternatives):
            order = "ORDER BY number DESC" if newest_first else ""
            inside = f"number >= %s AND number < %s AND {in_time}"
            return f"SELECT {columns} FROM {table} WHERE {inside} {order} LIMIT %s", [
                *bounds,
                limit,
            ]

        keys = "oversight_keys(terms, number) @> oversight_keys(%s::bigint[], segment)"
        has_keys = " OR ".join([keys] * len(self.alternatives))
        has_terms = " OR ".join(["terms @> %s::bigint[]"] * len(self.alternatives))
        arrays = [as_array(terms) for terms in self.alternatives]
        # `+ 0` keeps the planner from walking the index of numbers instead.
        order = "ORDER BY number + 0 DESC" if newest_first else ""
        # A lateral join can only be a nested loop, which keeps the order of the segments.
        sql = f"""
            SELECT found.* FROM unnest(%s::bigint[]) segment, LATERAL (
                SELECT {columns} FROM {table}
                WHERE ({has_keys}) AND ({has_terms})
                    AND number + 0 >= %s AND number + 0 < %s AND {in_time}
                {order} LIMIT %s
            ) found LIMIT %s
        """
        return sql, [as_array(_segments(self.numbers)), *arrays, *arrays, *bounds, limit, limit]


def _segments(numbers: range) -> Iterator[int]:
    """The first number of each segment that holds any of these, from the newest."""
    number = numbers.stop - 1
    while number >= numbers.start:
        size = min(max(1 << number.bit_length() >> 1, SMALLEST_SEGMENT), LARGEST_SEGMENT)
        yield number - number % size
        number -= number % size + 1
