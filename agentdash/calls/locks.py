"""The one lock: a call changes only while its run's row is locked."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, cast
from uuid import UUID

from django.utils.translation import gettext as _

from agentdash.audit.changes import Change, change
from agentdash.calls.models import Call, CallQuerySet
from agentdash.postgres.rows import load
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
    return load(Call, "WHERE run_id = %s AND ended_at IS NULL ORDER BY position", [run_id])
