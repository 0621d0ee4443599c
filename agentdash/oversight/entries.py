"""What a call or a run can be found by."""

import json
from typing import Any

import orjson

from agentdash.audit.reading import fetch, uuid_array
from agentdash.chat.models import text_of
from agentdash.oversight.masking import Mask, masks_for
from agentdash.oversight.words import label, terms_in, unescape
from tools_app.values import to_json

# Every call of a run repeats these words. The run's own entry has all of them.
REQUEST_CHARS = 4_000


def _text(column: str) -> str:
    return f"(SELECT text FROM audit_content WHERE id = {column})"


# One JSON document is much cheaper for the driver than rows of UUIDs, times and arrays.
_CALLS = f"""
SELECT json_agg(found ORDER BY place)::text FROM (
    SELECT place, call.id, call.conversation_id AS conversation, call.created_at AS at,
        tool, call.agent, risk, call.state, gated,
        call.requester_id, call.requester_name, call.on_behalf_of_id, call.on_behalf_of_name,
        CASE WHEN call.state IN ('succeeded', 'failed') AND resolved_by_id IS NULL
            THEN (extract(epoch FROM call.ended_at - started_at) * 1000000)::bigint
        END AS microseconds,
        (SELECT json_agg(json_build_array(
            {_text("arguments_id")}, sensitive, {_text("preview_id")}
        )) FROM calls_revision WHERE call_id = call.id) AS revisions,
        ARRAY[{_text("result_id")}, {_text("late_result_id")}] AS results,
        ARRAY[{_text("request_id")}, {_text("reference_id")}] AS asked,
        CASE WHEN gated THEN (
            SELECT json_agg(json_build_array(
                user_id, user_name, verdict, flagged, {_text("reason_id")}
            )) FROM calls_decision WHERE call_id = call.id
        ) END AS decisions
    FROM unnest(%s::uuid[]) WITH ORDINALITY wanted (id, place),
        LATERAL (SELECT * FROM calls_call WHERE id = wanted.id OFFSET 0) call
        LEFT JOIN LATERAL (
            SELECT request_id, reference_id FROM chat_run WHERE id = call.run_id OFFSET 0
        ) run ON true
) found
"""
_RUNS = f"""
SELECT json_agg(found ORDER BY place)::text FROM (
    SELECT place, run.id, conversation_id AS conversation, created_at AS at, requester_id,
        ARRAY[{_text("request_id")}, {_text("reference_id")}] AS asked,
        ARRAY(SELECT {_text("reply_id")} FROM chat_step WHERE run_id = run.id) AS replies
    FROM unnest(%s::uuid[]) WITH ORDINALITY wanted (id, place),
        LATERAL (SELECT * FROM chat_run WHERE id = wanted.id OFFSET 0) run
) found
"""


def of_calls(ids: list[str]) -> list[dict[str, Any]]:
    """The columns of each call's entry, but for its number."""
    rows = _read(_CALLS, ids)
    masks = masks_for(row["conversation"] for row in rows)
    return [call_entry(row, masks[row["conversation"]]) for row in rows]


def of_runs(ids: list[str]) -> list[dict[str, Any]]:
    rows = _read(_RUNS, ids)
    masks = masks_for(row["conversation"] for row in rows)
    return [run_entry(row, masks[row["conversation"]]) for row in rows]


def call_entry(row: dict[str, Any], mask: Mask) -> dict[str, Any]:
    kind = {name: row[name] for name in ("tool", "agent", "risk", "state")}
    labels = [*kind.items(), ("conversation", row["conversation"])]
    labels += _person("requester", row["requester_id"], row["requester_name"])
    labels += _person("requester", row["on_behalf_of_id"], row["on_behalf_of_name"])
    labels += [("gated", "")] if row["gated"] else []
    texts = [mask.text(text)[:REQUEST_CHARS] for text in row["asked"]]
    texts += [mask.text(unescape(text)) for text in row["results"] if text]
    for arguments, sensitive, preview in row["revisions"] or ():
        if arguments and (sensitive or mask.values):
            arguments = to_json(mask.values_of(json.loads(arguments), sensitive))
        texts += [unescape(arguments or ""), mask.text(preview and json.loads(preview)["title"])]
    for user_id, user_name, verdict, flagged, reason in row["decisions"] or ():
        labels += _person("approver", user_id, user_name) if verdict != "confirm" else []
        labels += [("flagged", "")] if flagged else []
        texts.append(mask.text(reason))
    return {
        "id": row["id"],
        "at": row["at"],
        "terms": _terms([row["tool"], *texts], labels),
        "requester_id": row["requester_id"],
        "microseconds": row["microseconds"],
        **kind,
    }


def run_entry(row: dict[str, Any], mask: Mask) -> dict[str, Any]:
    replies = [text_of(json.loads(reply)) for reply in row["replies"] if reply]
    texts = [mask.text(text) for text in (*row["asked"], *replies)]
    return {
        "id": row["id"],
        "at": row["at"],
        "terms": _terms(texts, [("requester id", row["requester_id"])]),
        "conversation_id": row["conversation"],
    }


def _read(sql: str, ids: list[str]) -> list[dict[str, Any]]:
    [(document,)] = fetch(sql, [uuid_array(ids)])
    return orjson.loads(document or "[]")


def _person(part: str, id: int | None, name: str) -> list[tuple[str, Any]]:
    """By id, which outlasts a rename, and by name, which outlasts the account."""
    return [(f"{part} id", id), (part, name.casefold())] if id else []


def _terms(texts: list[str], labels: list[tuple[str, Any]]) -> list[int]:
    return sorted(terms_in("\n".join(texts)).union(label(*each) for each in labels))
