"""What may hold a run back: pauses, the active configuration and budgets."""

from collections.abc import Collection
from dataclasses import dataclass
from decimal import Decimal

from agentdash import config
from agentdash.audit.changes import Change
from agentdash.chat.models import Run
from agentdash.chat.reasons import Reason
from agentdash.postgres.rows import as_array, fetch

# Hidden in a subquery, the length of an array is no reason to plan the statement anew.
CONTROLS = """
SELECT
    (SELECT digest FROM config_configversion ORDER BY id DESC LIMIT 1),
    (SELECT array_agg(ARRAY[scope, name]) FROM calls_pause),
    operator, spent.*
FROM unnest((SELECT %s::bigint[])) operator, LATERAL (
    SELECT coalesce(sum(input_tokens + output_tokens + cache_read_tokens + cache_write_tokens), 0),
        coalesce(sum(priced_usd), 0)
    FROM chat_spend WHERE day = %s AND user_id = operator
) spent
"""


@dataclass(frozen=True)
class Controls:
    config_digest: str | None
    pauses: set[tuple[str, str]]
    spent_today: dict[int, tuple[int, Decimal]]  # Tokens and dollars, by operator.

    @property
    def is_our_config(self) -> bool:
        return self.config_digest == config.current().digest

    def spent_budget(self, run: Run) -> Reason | None:
        """Tokens are capped beside money, so that an unknown price is no way round a budget."""
        budgets = config.current().budgets
        if run.priced_usd >= budgets.run_usd or run.tokens >= budgets.run_tokens:
            return Reason.RUN_BUDGET
        tokens, usd = self.spent_today[run.requester_id]
        if usd >= budgets.operator_day_usd or tokens >= budgets.operator_day_tokens:
            return Reason.DAILY_BUDGET
        return None


def read_controls(tx: Change, operator_ids: Collection[int]) -> Controls:
    """Read them after locking a run: its shared lock keeps them true until the commit."""
    rows = fetch(CONTROLS, [as_array(operator_ids), tx.now.date()])
    digest, pauses = rows[0][:2]
    spent = {operator: (tokens, usd) for *_, operator, tokens, usd in rows}
    return Controls(digest, {(scope, name) for scope, name in pauses or ()}, spent)
