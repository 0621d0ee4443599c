"""Count and add up the calls in a rule's window."""

from collections.abc import Mapping
from datetime import timedelta
from decimal import Decimal
from typing import Any

from agentdash.audit.changes import Change
from agentdash.calls.models import Call, Revision
from agentdash.config import Rule
from agentdash.postgres import advisory
from agentdash.postgres.rows import fetch
from tools_app.values import to_json

# Postgres and Python read these patterns alike.
AMOUNT = r" *[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,2})? *"
AMOUNT_CHARS = 1000
# White space, punctuation and invisible characters, none of which makes an account another one.
FILLER = r"[\u0001-/:-@\[-`{-\u00bf\u2000-\u206f\u3000\ufeff]"

# Magnitudes are summed, so that a negative amount cannot make room for a larger one. A sum with
# a part that is no number is null, and a rule that compares it counts as matching.
WINDOW = """
WITH earlier AS (
    SELECT call.requester_id, content.text::jsonb AS arguments
    FROM calls_call call
    JOIN calls_revision revision ON revision.id = call.revision_id
    JOIN audit_content content ON content.id = revision.arguments_id
    WHERE call.tool = %(tool)s AND call.id != %(call)s
        AND (call.revision_id < %(before)s::uuid) IS NOT FALSE
        AND (call.state IN ('pending', 'ready', 'running', 'unknown')
            OR 'succeeded' IN (call.state, call.late_outcome) AND call.counted_at > %(since)s)
), counted AS (
    SELECT arguments FROM earlier
    WHERE (requester_id = %(requester)s OR NOT %(by_requester)s) AND NOT EXISTS (
        SELECT FROM unnest(%(by)s::text[]) name
        WHERE arguments -> name IS DISTINCT FROM %(arguments)s::jsonb -> name
            AND regexp_replace(lower(arguments ->> name), %(filler)s, '', 'g') IS DISTINCT FROM
                regexp_replace(lower(%(arguments)s::jsonb ->> name), %(filler)s, '', 'g')
    )
    UNION ALL SELECT %(arguments)s::jsonb
), amounts AS MATERIALIZED (
    SELECT key, CASE WHEN length(value) < %(chars)s AND value ~ %(amount)s
        THEN abs(value::numeric) END AS amount
    FROM counted, jsonb_each_text(arguments) WHERE value IS NOT NULL
)
SELECT NULL, count(*) FROM counted
UNION ALL
SELECT key, CASE WHEN count(amount) = count(*) THEN sum(amount) END FROM amounts GROUP BY key
"""


def totals(
    tx: Change, call: Call, rule: Rule, arguments: Mapping[str, Any], as_of: Revision | None
) -> dict[str | None, Decimal | None]:
    """Each argument's sum, and under None the count, of this call and those that ran or still may.

    With `as_of`, later revisions are left out. A revision gets its id under this lock, so ids
    give the order in which calls were counted.
    """
    if as_of is None:
        # Held to the commit: of two calls at once, the second counts the first.
        advisory.hold(advisory.WINDOWS)
    tx.flush(shared_rows=False)
    end = as_of.created_at if as_of else tx.now
    params: dict[str, Any] = {
        "tool": call.tool,
        "call": call.pk,
        "before": as_of and as_of.pk,
        "since": end - timedelta(seconds=rule.window_seconds or 0),
        "requester": call.requester_id,
        "by_requester": "requester" in rule.window_by,
        "by": [name for name in rule.window_by if name != "requester"],
        "arguments": to_json(arguments),
        "filler": FILLER,
        "amount": f"^{AMOUNT}$",
        "chars": AMOUNT_CHARS,
    }
    return dict(fetch(WINDOW, params))
