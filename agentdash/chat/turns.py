"""A turn locks a run, stores what its thread brings, plans what comes next and commits.

Turns that are due at the same moment share one transaction, which costs a busy worker far less
than one each. A turn that would hold the others up, or make them fail, gets its own.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from agentdash.audit.changes import Change, change
from agentdash.calls import locks, rules
from agentdash.calls.attempts import DATABASE_AWAY
from agentdash.calls.proposals import release_connection
from agentdash.chat import history, runs
from agentdash.chat.carpool import Carpool
from agentdash.chat.controls import read_controls
from agentdash.chat.history import History, News
from agentdash.chat.models import Run, RunState
from agentdash.chat.planning import Plan, Turn, plan_next

logger = logging.getLogger(__name__)

TURNS_PER_TRANSACTION = 32
CALLS_PER_SHARED_TURN = 8
ROLLED_BACK = ("40", "54")  # The classes of a deadlock and of a value that is too large.


@dataclass(eq=False)
class Move:
    """What a thread brings to its turn. `store` may be called again after a rollback."""

    run_id: UUID
    claim_id: UUID
    history: History
    store: Callable[[Turn], None] | None  # None takes a queued run.
    has_open_calls: bool = True
    # The tool of each call that this turn may put through the rules.
    tools: Sequence[str] = ()

    @property
    def is_slow(self) -> bool:
        return len(self.tools) > CALLS_PER_SHARED_TURN or any(map(rules.has_window, self.tools))


@dataclass
class Played:
    """A committed turn. The rest is left to its own thread, where it can delay no other."""

    run: Run
    plan: Plan
    announce: Callable[[], None]
    news: News | None = None


class ClaimLost(Exception):
    """The run is not this thread's. It may commit nothing more, but for late results."""


Results = dict[Move, Played | None]  # None where the claim was lost.


def play(move: Move) -> tuple[Run, Plan]:
    """The run as it was committed, and what to do next."""
    results = {} if move.is_slow else _carpool.ride(move)
    if move not in results:
        results = _transact([move], skip_locked=False)
    if move not in results:
        raise Run.DoesNotExist
    if (played := results[move]) is None:
        raise ClaimLost
    played.announce()
    if played.news:
        move.history.receive(played.news)
    return played.run, played.plan


def _transact_together(moves: list[Move]) -> Results:
    """A move is left out if its run is locked, and all are if any of them raises."""
    try:
        return _transact(moves, skip_locked=True)
    except Exception as error:
        sqlstate = str(getattr(error.__cause__, "sqlstate", ""))
        if isinstance(error, DATABASE_AWAY) and not sqlstate.startswith(ROLLED_BACK):
            raise  # It may have committed.
        logger.warning("%d turns are taken singly after %s", len(moves), type(error).__name__)
        return {}


_carpool = Carpool(_transact_together, seats=TURNS_PER_TRANSACTION)


def _transact(moves: list[Move], *, skip_locked: bool) -> Results:
    try:
        with change() as tx:
            locked = runs.lock_runs([move.run_id for move in moves], skip_locked=skip_locked)
            # Of two moves for one run, the second is left out.
            seated = {move: run for move in moves if (run := locked.pop(move.run_id, None))}
            results = _play_all(tx, seated) if seated else {}
            tx.flush()
            asking = {m.history: p for m, p in results.items() if p and p.plan.ask_model}
            for behind, news in history.fetch({h: p.run for h, p in asking.items()}).items():
                asking[behind].news = news
    finally:
        release_connection()
    return results


def _play_all(tx: Change, seated: dict[Move, Run]) -> Results:
    with_calls = [run.pk for move, run in seated.items() if move.has_open_calls and run.replies]
    calls = locks.open_calls_of(with_calls)
    controls = read_controls(tx, {run.requester_id for run in seated.values()})
    results: Results = dict.fromkeys(seated)
    for move, run in seated.items():
        with tx.deferring() as announce:
            if move.store is None:
                _take(tx, run, move.claim_id)
            if run.claim == move.claim_id:
                turn = Turn(tx, run, calls[run.pk])
                if move.store:
                    move.store(turn)
                results[move] = Played(run, plan_next(turn, controls), announce)
    return results


def _take(tx: Change, run: Run, claim_id: UUID) -> None:
    early = run.retry_at and run.retry_at - tx.now > timedelta(milliseconds=5)
    if run.state == RunState.QUEUED and not early:
        tx.update(run, claim=claim_id, claimed_at=tx.now)
        runs.set_state(tx, run, RunState.RUNNING, retry_at=None, wake_at=None)
