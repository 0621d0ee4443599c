"""Pick the sealed events that are worth telling.

This runs in the sealer's transaction, which makes it exactly once. It reads no configuration,
because any process may seal, and it costs one statement for a whole batch.
"""

import logging
from collections.abc import Iterator
from uuid import UUID

from django.db import DataError, ProgrammingError, connection, transaction

from agentdash.audit.catalogue import EventType
from agentdash.audit.sealer import Sealed
from agentdash.calls.models import OPEN_STATES, CallState
from agentdash.evidence.events import MISSHAPEN, Entry
from agentdash.notify.models import Topic

logger = logging.getLogger(__name__)

# Most calls never needed a person, and nobody is told of those.
_INSERT = """
INSERT INTO notify_notice (topic, event_id, due_at)
SELECT topic, event_id, now()
FROM unnest(%s::text[], %s::bigint[], %s::uuid[]) new (topic, event_id, call_id)
WHERE call_id IS NULL OR (SELECT gated FROM calls_call WHERE id = new.call_id)
"""


def note_events(batch: list[Sealed]) -> None:
    found: list[tuple[str, int, UUID | None]] = []
    for event_id, number, entry in batch:
        try:
            for topic in _topics(entry):
                call_id = None if topic == Topic.RUN_ENDED else UUID(entry.call)
                found.append((topic.value, event_id, call_id))
        except MISSHAPEN:
            logger.error("Nobody is told of event %d, which cannot be read.", number)
    if not found:
        return
    try:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(_INSERT, [list(column) for column in zip(*found, strict=True)])
    except (DataError, ProgrammingError):
        # These would come back on every try and stall the log, which matters more.
        logger.exception("Notifications were lost")


def _topics(entry: Entry) -> Iterator[Topic]:
    if entry.type == EventType.RUN_ENDED:
        yield Topic.RUN_ENDED
    if entry.call is None:
        return
    state = entry.data.get("to")
    if entry.type == EventType.CALL_NOTED:
        yield Topic.SUGGESTED if "suggestion" in entry.content else Topic.NOTED
    elif state == CallState.PENDING and "cause" in entry.data:
        yield Topic.PENDING
        if entry.data.get("lacks_approvers"):
            yield Topic.LACKS_APPROVERS
    elif state == CallState.UNKNOWN:
        yield Topic.UNKNOWN
    elif state and state not in OPEN_STATES:
        yield Topic.ENDED
    if entry.data.get("contradicted"):
        yield Topic.CONTRADICTED
