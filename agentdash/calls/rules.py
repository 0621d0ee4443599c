"""Put a call through the rules."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from django.db import connection

from agentdash import config
from agentdash.accounts.models import User
from agentdash.audit.changes import Change
from agentdash.calls import locks
from agentdash.calls.models import Call
from agentdash.calls.requirements import Quorum, Requirements
from agentdash.config import Rule
from tools_app.definition import Risk, Tool
from tools_app.values import to_json

# Magnitudes are summed, so that a negative amount cannot make room for a larger one.
WINDOW = r"""
WITH earlier AS (
    SELECT call.requester_id, content.text::jsonb AS arguments
    FROM calls_call call
    JOIN calls_revision revision ON revision.id = call.revision_id
    JOIN audit_content content ON content.id = revision.arguments_id
    WHERE call.tool = %(tool)s AND call.id != %(call)s
        AND call.counted_at < coalesce(%(before)s::timestamptz, 'infinity')
        AND (call.state IN ('pending', 'ready', 'running', 'unknown')
            OR call.state = 'succeeded' AND call.counted_at > %(since)s)
), counted AS (
    SELECT arguments FROM earlier
    WHERE (requester_id = %(requester)s OR NOT %(by_requester)s) AND NOT EXISTS (
        SELECT FROM unnest(%(by)s::text[]) name
        WHERE arguments -> name IS DISTINCT FROM %(arguments)s::jsonb -> name
    )
    UNION ALL SELECT %(arguments)s::jsonb
)
SELECT NULL, count(*) FROM counted
UNION ALL
SELECT key, sum(abs(value::numeric)) FROM counted, jsonb_each_text(arguments)
WHERE value ~ '^-?[0-9]+(\.[0-9]+)?$' AND length(value) < 1000 GROUP BY key
"""


class Gate(NamedTuple):
    """All that the rules need to know of a tool."""

    risk: Risk
    confirm: str | None


def requirements_for(
    tx: Change,
    call: Call,
    tool: Tool,
    arguments: Mapping[str, Any],
    *,
    as_of: datetime | None = None,
) -> Requirements:
    """What today's rules ask of this call. With `as_of`, windows leave out later calls."""
    rules = [rule for rule in config.current().rules if rule.covers(tool.name)]
    requester = User.objects.filter(pk=call.requester_id).values("roles", "groups") if rules else ()
    variables = variables_of(call, arguments, next(iter(requester), None))
    return apply_rules(rules, tool, variables, lambda r: _window(tx, call, r, arguments, as_of))


def apply_rules(
    rules: Iterable[Rule],
    tool: Tool | Gate,
    variables: Mapping[str, Any],
    window_of: Callable[[Rule], dict[str, Any]],
) -> Requirements:
    """`rules` are those that cover the tool. They only add to what its risk asks for."""
    matching = [rule for rule in rules if rule.matches({**variables, **window_of(rule)})]
    if denied_by := tuple(rule.name for rule in matching if rule.deny):
        return Requirements(denied_by=denied_by)
    quorums = tuple(_quorum(rule) for rule in matching)
    confirm = tool.confirm == "requester"
    if tool.risk == Risk.IRREVERSIBLE and not confirm and not quorums:
        quorums = (Quorum(),)
    return Requirements(confirm, quorums)


def still_hold(then: Requirements, now: Requirements) -> bool:
    """Whether decisions given under `then` still stand.

    A window shrinks when an earlier call is rejected. That alone voids nothing: the call has
    more approvals than it now needs.
    """
    windowed = {_quorum(rule) for rule in config.current().rules if rule.window_seconds}
    gone, added = set(then.quorums) - set(now.quorums), set(now.quorums) - set(then.quorums)
    if gone:
        added.discard(Quorum())
    return now.confirm == then.confirm and not now.denied_by and not added and gone <= windowed


def denial_reason(rule_name: str) -> str:
    return next(rule.deny or "" for rule in config.current().rules if rule.name == rule_name)


def variables_of(
    call: Call, arguments: Mapping[str, Any], rights: Mapping[str, Any] | None
) -> dict[str, Any]:
    return {
        "args": arguments,
        "tool": call.tool,
        "agent": call.agent,
        "requester": {"name": call.requester_name, **(rights or {})},
    }


def as_number(total: Decimal) -> int | float:
    return int(total) if total == total.to_integral_value() else float(total)


def _quorum(rule: Rule) -> Quorum:
    return Quorum(rule.name, rule.approvals, rule.group, rule.expires_seconds)


def _window(
    tx: Change, call: Call, rule: Rule, arguments: Mapping[str, Any], as_of: datetime | None
) -> dict[str, Any]:
    if not rule.window_seconds:
        return {}
    if as_of is None:
        # Held to the commit: of two calls at once, the second counts the first.
        locks.hold(locks.WINDOWS)
    tx.flush()
    params: dict[str, Any] = {
        "tool": call.tool,
        "call": call.pk,
        "before": as_of,
        "since": (as_of or tx.now) - timedelta(seconds=rule.window_seconds),
        "requester": call.requester_id,
        "by_requester": "requester" in rule.window_by,
        "by": [name for name in rule.window_by if name != "requester"],
        "arguments": to_json(arguments),
    }
    with connection.cursor() as cursor:
        cursor.execute(WINDOW, params)
        totals = {name: as_number(total) for name, total in cursor.fetchall()}
    return {"window": {"count": totals.pop(None), "sum": totals}}
