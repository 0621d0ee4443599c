"""The one lock: a call changes only while its run's row is locked."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, cast
from uuid import UUID

from django.utils.translation import gettext as _

from agentdash.audit.changes import Change, change
from agentdash.calls.models import Call, CallQuerySet
from agentdash.postgres.rows import as_array, load
from agentdash.refusals import NotFound


class Runs(Protocol):
    """What this package needs from the one that owns runs, which registers itself at start-up."""

    def lock_run(self, run_id: UUID) -> Any: ...

    def is_erased(self, conversation_id: UUID) -> bool: ...

    def calls_changed(self, tx: Change, run: Any, open_calls: Sequence[Call]) -> None: ...

    def pause_lifted(self, tx: Change) -> None: ...


runs = cast(Runs, None)


@contextmanager
def locked_call(call_id: UUID, among: CallQuerySet) -> Iterator[tuple[Change, Call]]:
    """Change one call. Its run hears of it in the same transaction, so no wake-up is lost."""
    with change() as tx:
        run_id = among.filter(pk=call_id).values_list("run_id", flat=True).first()
        if run_id is None:
            raise NotFound(_("There is no such call."))
        run = runs.lock_run(run_id)
        siblings = open_calls(run_id)
        call = next((c for c in siblings if c.pk == call_id), None) or Call.objects.get(pk=call_id)
        yield tx, call
        runs.calls_changed(tx, run, [sibling for sibling in siblings if sibling.is_open])


def open_calls(run_id: UUID) -> list[Call]:
    """The run's unfinished calls, in reply order. They all belong to its last step."""
    return open_calls_of([run_id])[run_id]


def open_calls_of(run_ids: Sequence[UUID]) -> defaultdict[UUID, list[Call]]:
    found = defaultdict(list)
    clause = "WHERE run_id = ANY (%s::uuid[]) AND ended_at IS NULL ORDER BY position"
    for call in load(Call, clause, [as_array(run_ids)]) if run_ids else ():
        found[call.run_id].append(call)
    return found
