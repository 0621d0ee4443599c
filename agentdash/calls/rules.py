"""Put a call through the rules."""

from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from agentdash import config
from agentdash.accounts.models import User
from agentdash.audit.changes import Change
from agentdash.calls import windows
from agentdash.calls.models import Call, Revision
from agentdash.calls.requirements import Quorum, Requirements
from agentdash.config import Rule
from tools_app.definition import Risk, Tool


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
    as_of: Revision | None = None,
) -> Requirements:
    """What today's rules ask of this call. With `as_of`, windows leave out later calls."""
    rules = [rule for rule in config.current().rules if rule.covers(tool.name)]
    requester = User.objects.filter(pk=call.requester_id).values("roles", "groups") if rules else ()
    variables = variables_of(call, arguments, next(iter(requester), None))

    def window_of(rule: Rule) -> dict[str, Any]:
        if not rule.window_seconds:
            return {}
        totals = windows.totals(tx, call, rule, arguments, as_of)
        sums = {name: as_number(total) for name, total in totals.items()}
        return {"window": {"count": sums.pop(None), "sum": sums}}

    return apply_rules(rules, tool, variables, window_of)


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


def has_window(tool_name: str) -> bool:
    return any(rule.window_seconds and rule.covers(tool_name) for rule in config.current().rules)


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


def as_number(total: Decimal | None) -> int | float | None:
    """Ids add up past 64 bits, and one such integer would make every rule count as matching."""
    if total is None:
        return None
    return int(total) if total < 2**63 and total == total.to_integral_value() else float(total)


def _quorum(rule: Rule) -> Quorum:
    return Quorum(rule.name, rule.approvals, rule.group, rule.expires_seconds)
