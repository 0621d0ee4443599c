"""Find work that was lost. Any number of workers may sweep at once."""

import logging
from datetime import timedelta

from django.db.models.functions import Now
from django.utils import timezone

from agentdash.audit.changes import change
from agentdash.calls import execution, locks
from agentdash.chat import broker, claims, runs
from agentdash.chat.models import LEASE, RunState, Worker
from agentdash.chat.reasons import Reason
from agentdash.config.actions import active_digest
from agentdash.postgres.rows import fetch

logger = logging.getLogger(__name__)

MOST_RECOVERIES = 20

LOST_CLAIMS = """
SELECT id, claim FROM chat_run WHERE claim IS NOT NULL AND claimed_at < %s AND claim NOT IN (
    SELECT unnest(claims) FROM chat_worker WHERE seen_at > now() - %s * interval '1 second'
)
"""
# Waiting twice as long each time keeps a backlog from flooding the broker, up to a point.
UNTAKEN = """
UPDATE chat_run
SET wake_at = %(now)s + least(%(now)s - coalesce(retry_at, changed_at), interval '8 seconds')
WHERE id IN (
    SELECT id FROM chat_run WHERE ended_at IS NULL AND state = 'queued' AND wake_at <= %(now)s
    LIMIT 1000 FOR UPDATE SKIP LOCKED
) RETURNING id
"""


def sweep() -> None:
    recover_lost_runs()
    execution.expire_calls()
    wake_untaken_runs()


def recover_lost_runs() -> None:
    """Take back each claim whose lease ran out. Calls that were running are given up."""
    lost = fetch(LOST_CLAIMS, [timezone.now() - LEASE, LEASE.seconds])
    if lost and claims.was_cut_off():
        return
    for run_id, claim in lost:
        with change() as tx:
            run = runs.lock_run(run_id)
            if run.claim != claim:
                continue
            logger.warning("The run's worker was lost", extra={"run": run_id})
            tx.update(run, claim=None, recoveries=run.recoveries + 1)
            goes_on = not run.has_ended and run.recoveries <= MOST_RECOVERIES
            calls = locks.open_calls(run_id)
            execution.lose_running_calls(tx, calls, may_repeat=goes_on)
            if goes_on:
                runs.queue_run(tx, run)
            elif not run.has_ended:
                runs.end_run(tx, run, RunState.FAILED, Reason.WORKER_LOST, open_calls=calls)


def wake_untaken_runs() -> None:
    untaken = fetch(UNTAKEN, {"now": timezone.now()})
    digest = active_digest() if untaken else None
    for (run_id,) in untaken:
        broker.wake(run_id, config_digest=digest)


def forget_dead_workers() -> None:
    Worker.objects.filter(seen_at__lt=Now() - timedelta(hours=1)).delete()
