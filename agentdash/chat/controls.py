"""What may hold a run back: pauses, the active configuration and budgets."""

from dataclasses import dataclass
from decimal import Decimal

from django.db import connection

from agentdash import config
from agentdash.audit.changes import Change
from agentdash.chat.models import Run
from agentdash.chat.reasons import Reason

CONTROLS = """
SELECT
    (SELECT digest FROM config_configversion ORDER BY id DESC LIMIT 1),
    (SELECT array_agg(ARRAY[scope, name]) FROM calls_pause),
    coalesce(sum(input_tokens + output_tokens + cache_read_tokens + cache_write_tokens), 0),
    coalesce(sum(priced_usd), 0)
FROM chat_spend WHERE day = %s AND user_id = %s
"""


@dataclass(frozen=True)
class Controls:
    config_digest: str | None
    pauses: set[tuple[str, str]]
    tokens_today: int
    usd_today: Decimal

    @property
    def is_our_config(self) -> bool:
        return self.config_digest == config.current().digest

    def spent_budget(self, run: Run) -> Reason | None:
        """Tokens are capped beside money, so that an unknown price is no way round a budget."""
        budgets = config.current().budgets
        if run.priced_usd >= budgets.run_usd or run.tokens >= budgets.run_tokens:
            return Reason.RUN_BUDGET
        if (
            self.usd_today >= budgets.operator_day_usd
            or self.tokens_today >= budgets.operator_day_tokens
        ):
            return Reason.DAILY_BUDGET
        return None


def read_controls(tx: Change, run: Run) -> Controls:
    """Read them after locking the run: its shared lock keeps them true until the commit."""
    with connection.cursor() as cursor:
        cursor.execute(CONTROLS, [tx.now.date(), run.requester_id])
        digest, pauses, tokens, usd = cursor.fetchone()
    return Controls(digest, {(scope, name) for scope, name in pauses or ()}, tokens, usd)
