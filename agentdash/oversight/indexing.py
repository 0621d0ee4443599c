"""Keep search entries and tallies in step with the log.

An event only says which call or run to look at. Its entry is then made from the rows as they
stand, so indexing twice does no harm and erased text cannot come back. Whoever indexes holds
the sealer's lock.
"""

import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import count, islice
from typing import Any
from uuid import UUID

import orjson
from django.db import connection, transaction
from django.db.models import Max

from agentdash.audit import sealer
from agentdash.audit.catalogue import EventType
from agentdash.audit.models import Event
from agentdash.audit.reading import fetch, uuid_array
from agentdash.calls.models import Call
from agentdash.chat.models import Run
from agentdash.evidence.events import Entry, parse_event
from agentdash.oversight import entries, tallies
from agentdash.oversight.masking import Mask, masks_for
from agentdash.oversight.models import CallEntry, RunEntry, Searchable
from agentdash.oversight.words import as_array, terms_in

logger = logging.getLogger(__name__)

ROWS_AT_ONCE = 200
NEWEST_ROWS = 20


def catch_up() -> None:
    """Return once everything that has committed can be found and is counted."""
    try:
        sealer.seal_all()
    except Exception as error:
        # A log that was tampered with is not sealed further, and just then auditors must see.
        logger.warning("Indexing without sealing, which raised %s", type(error).__name__)
        unsealed = Event.objects.filter(pending__isnull=False).order_by("-pk")
        bodies = unsealed.values_list("body", flat=True)[: sealer.BATCH_EVENTS]
        with transaction.atomic():
            sealer.hold_sealer()
            _index_subjects([parse_event(body) for body in reversed(bodies)])


def index_events(batch: list[sealer.Sealed]) -> None:
    """The sealer's listener. It never raises, because that would stall the log."""
    try:
        with transaction.atomic():
            _index_subjects([sealed.entry for sealed in batch])
    except Exception:
        if len(batch) > 1:
            index_events(batch[: len(batch) // 2])
            index_events(batch[len(batch) // 2 :])
        elif batch:
            logger.exception("Event %d could not be indexed", batch[0].number)


def index_conversations(ids: list[UUID]) -> None:
    """Make these conversations' entries anew. After an erasure, that leaves only their labels."""
    for model, index in ((Call, _index_calls), (Run, _index_runs)):
        rows = model.objects.filter(conversation_id__in=ids).order_by("created_at", "pk")
        _in_parts(index, map(str, rows.values_list("pk", flat=True)))


def rebuild() -> None:
    """Throw away all entries and tallies and make them again. Sealing waits meanwhile."""
    with transaction.atomic(), connection.cursor() as cursor:
        sealer.hold_sealer()
        cursor.execute("SET LOCAL plan_cache_mode = force_custom_plan")
        for table in ("oversight_callentry", "oversight_runentry", "oversight_tally"):
            cursor.execute(f"DELETE FROM {table}")
        for model, index in ((Call, _index_calls), (Run, _index_runs)):
            ids = model.objects.order_by("created_at", "pk").values_list("pk", flat=True)
            _in_parts(index, map(str, ids.iterator(10_000)))


def _index_subjects(events: Sequence[Entry]) -> None:
    calls = dict.fromkeys(event.call for event in events if event.call)
    speech = (EventType.RUN_STARTED, EventType.STEP_ENDED)
    runs = dict.fromkeys(event.run for event in events if event.run and event.type in speech)
    # A value was an ordinary word until a tool marked it as sensitive.
    guarded = {e.conversation for e in events if e.conversation and e.data.get("sensitive")}
    masks = masks_for(guarded)
    for conversation in guarded:
        for ids, model in ((calls, Call), (runs, Run)):
            ids |= dict.fromkeys(_echoing(model, conversation, masks[conversation]))
    _in_parts(_index_calls, calls)
    _in_parts(_index_runs, runs)


def _echoing(model: type[Call | Run], conversation: str, mask: Mask) -> list[str]:
    """The calls or runs of a conversation whose entries may hold a masked value."""
    rows = model.objects.filter(conversation_id=conversation).order_by("-created_at")
    ids = [str(id) for id in rows.values_list("pk", flat=True)]
    table = (CallEntry if model is Call else RunEntry)._meta.db_table
    sharing = f"SELECT id::text FROM {table} WHERE id = ANY (%s::uuid[]) AND terms && %s::bigint[]"
    terms = as_array(terms_in("\n".join(mask.values)))
    # The newest are taken in any case, because their words may split the value otherwise.
    return [
        *reversed(ids[:NEWEST_ROWS]),
        *(id for (id,) in fetch(sharing, [uuid_array(ids), terms])),
    ]


def _in_parts(index: Callable[[list[str]], None], ids: Iterable[str]) -> None:
    remaining = iter(ids)
    while part := list(islice(remaining, ROWS_AT_ONCE)):
        index(part)


def _index_calls(ids: list[str]) -> None:
    before = tallies.read_counted(ids)
    after = entries.of_calls(ids)
    _store(CallEntry, after, {entry["id"]: entry["number"] for entry in before})
    tallies.recount(before, after)


def _index_runs(ids: list[str]) -> None:
    known = "SELECT id::text, number FROM oversight_runentry WHERE id = ANY (%s::uuid[])"
    _store(RunEntry, entries.of_runs(ids), dict(fetch(known, [uuid_array(ids)])))


def _store(
    model: type[Searchable], rows: Collection[dict[str, Any]], numbers: dict[str, int]
) -> None:
    last = model._default_manager.aggregate(last=Max("number", default=-1))["last"]
    fresh = count(last + 1)
    for row in rows:
        row["number"] = numbers[row["id"]] if row["id"] in numbers else next(fresh)
    table = model._meta.db_table
    columns = [field.column for field in model._meta.concrete_fields]
    old, new = (", ".join(f"{row}.{name}" for name in columns) for row in ("old", "excluded"))
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {table} AS old SELECT * FROM json_populate_recordset(NULL::{table}, %s) "
            f"ON CONFLICT (id) DO UPDATE SET ({', '.join(columns)}) = ({new}) "
            f"WHERE ({old}) IS DISTINCT FROM ({new})",
            [orjson.dumps(rows).decode()],
        )
