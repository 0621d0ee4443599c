"""Find calls and conversations. What has committed is found, whether it is sealed yet or not."""

from dataclasses import dataclass
from datetime import datetime
from typing import Generic, TypeVar
from uuid import UUID

from django.db.models import Max, QuerySet
from django.db.models.expressions import RawSQL
from django.utils.translation import gettext as _

from agentdash.accounts.models import Role, User
from agentdash.audit.reading import fetch, snapshot
from agentdash.calls.models import Call
from agentdash.chat.models import Conversation
from agentdash.oversight import tallies
from agentdash.oversight.indexing import catch_up
from agentdash.oversight.lookup import Lookup
from agentdash.oversight.models import CallEntry, RunEntry, Searchable
from agentdash.oversight.words import label, readings_of
from agentdash.refusals import Invalid, TooLarge
from tools_app.values import clean_text

PAGE_ROWS = 50
QUERY_CHARS = 500
# An operator's search goes this many matching runs back.
OWN_RUNS = 2_000

Row = TypeVar("Row")


@dataclass(frozen=True)
class CallFilter:
    """What is left empty does not narrow. `until` is exclusive."""

    words: str = ""
    since: datetime | None = None
    until: datetime | None = None
    tool: str = ""
    agent: str = ""
    risk: str = ""
    state: str = ""
    requester: str = ""
    approver: str = ""
    flagged: bool = False
    conversation: UUID | None = None

    @property
    def kind(self) -> dict[str, str]:
        values = {name: getattr(self, name) for name in tallies.KIND}
        return {name: clean_text(value) for name, value in values.items() if value}

    @property
    def is_tallied(self) -> bool:
        """Whether the tallies alone can count these calls."""
        return self == CallFilter(since=self.since, until=self.until, **self.kind)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Page(Generic[Row]):
    items: list[Row]
    next: str | None


def find_calls(
    user: User, wanted: CallFilter, *, cursor: str | None = None, limit: int = PAGE_ROWS
) -> Page[Call]:
    """The matching calls that `user` may see, newest first, with their content loaded."""
    catch_up()
    with snapshot():
        lookup = look_up_calls(wanted).having(*_visible_to(user)).below(_position(cursor))
        found = fetch(*lookup.select("number, id", limit=limit + 1))
    ids = [id for _number, id in found[:limit]]
    calls = Call.objects.visible_to(user).with_content().in_bulk(ids)
    return Page([calls[id] for id in ids if id in calls], _next(found, limit))


def find_conversations(
    user: User,
    words: str = "",
    *,
    since: datetime | None = None,
    until: datetime | None = None,
    cursor: str | None = None,
    limit: int = PAGE_ROWS,
) -> Page[Conversation]:
    """The conversations in which a run has these words, by the newest such run.

    A page covers `limit` runs, so a long conversation may appear again on the next.
    """
    catch_up()
    with snapshot():
        lookup = _look_up_runs(words, since, until).below(_position(cursor))
        if not user.has_role(Role.AUDITOR):
            lookup = lookup.having({label("requester id", user.pk)})
        found = fetch(*lookup.select("number, conversation_id", limit=limit + 1))
    ids = list(dict.fromkeys(id for _number, id in found[:limit]))
    rows = Conversation.objects.visible_to(user).with_status().in_bulk(ids)
    return Page([rows[id] for id in ids if id in rows], _next(found, limit))


def own_conversation_ids(user: User, words: str) -> list[UUID]:
    """The user's own conversations in which one message and its answer have all these words."""
    catch_up()
    with snapshot():
        lookup = _look_up_runs(words).having({label("requester id", user.pk)})
        found = fetch(*lookup.select("number, conversation_id", limit=OWN_RUNS))
    return list(dict.fromkeys(id for _number, id in found))


def calls_matching(wanted: CallFilter) -> QuerySet[Call]:
    """Every match, whoever may see it. For exports: its cost grows with their number."""
    catch_up()
    sql, params = look_up_calls(wanted).select("number, id", newest_first=False)
    return Call.objects.filter(pk__in=RawSQL(f"SELECT id FROM ({sql}) matching", params))


def look_up_calls(wanted: CallFilter) -> Lookup:
    if wanted.since or wanted.until:
        numbers = tallies.entry_numbers(wanted.since, wanted.until, **wanted.kind)
    else:
        numbers = _all_numbers(CallEntry)
    labels = {label(*each) for each in wanted.kind.items()}
    labels |= {label("flagged")} if wanted.flagged else set()
    labels |= {label("conversation", wanted.conversation)} if wanted.conversation else set()
    return (
        Lookup(CallEntry, numbers, wanted.since, wanted.until)
        .having(labels)
        .having(*_readings(wanted.words))
        .having(*_person("requester", wanted.requester))
        .having(*_person("approver", wanted.approver))
    )


def _look_up_runs(
    words: str, since: datetime | None = None, until: datetime | None = None
) -> Lookup:
    return Lookup(RunEntry, _all_numbers(RunEntry), since, until).having(*_readings(words))


def _all_numbers(model: type[Searchable]) -> range:
    return range(model._default_manager.aggregate(last=Max("number", default=-1))["last"] + 1)


def _readings(words: str) -> list[set[int]]:
    if len(words) > QUERY_CHARS:
        raise TooLarge(_("A search can have %(limit)d characters.") % {"limit": QUERY_CHARS})
    return readings_of(words) if words.strip() else [set()]


def _person(part: str, name: str) -> list[set[int]]:
    """Whoever had this name at the time, and whoever has it now."""
    if not (name := clean_text(name).strip()):
        return [set()]
    ids = User.objects.get_queryset().named(name).values_list("pk", flat=True)
    return [{label(part, name.casefold())}, *({label(f"{part} id", id)} for id in ids)]


def _visible_to(user: User) -> list[set[int]]:
    """Only so that pages come out full: `Call.objects.visible_to` has the last word."""
    sights = {
        Role.AUDITOR: set(),
        Role.OPERATOR: {label("requester id", user.pk)},
        Role.APPROVER: {label("gated")},
    }
    held = [terms for role, terms in sights.items() if user.has_role(role)]
    return held[:1] if user.has_role(Role.AUDITOR) else held


def _position(cursor: str | None) -> int | None:
    if not cursor:
        return None
    if not (cursor.isascii() and cursor.isdigit() and len(cursor) < 19):
        raise Invalid(_("That is not a cursor from an earlier page."))
    return int(cursor)


def _next(found: list[tuple[int, UUID]], limit: int) -> str | None:
    return str(found[limit - 1][0]) if len(found) > limit else None
