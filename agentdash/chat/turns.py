"""A turn locks a run, stores what its thread brings, plans what comes next and commits.

Turns that are due at the same moment share one transaction, which costs a busy worker far less
than one each. A turn that would hold the others up, or make them fail, gets its own.
"""

from collections.abc import Callable, Collection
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

TURNS_PER_TRANSACTION = 32
ROLLED_BACK = ("40", "54")  # The classes of a deadlock and of a value that is too large.


@dataclass(eq=False)
class Move:
    """What a thread brings to its turn. `store` may be called again after a rollback."""

    run_id: UUID
    claim_id: UUID
    history: History
    store: Callable[[Turn], None] | None  # None takes a queued run.
    has_open_calls: bool = True
    # The tools that this turn may put through the rules.
    tools: Collection[str] = ()
    news: News | None = None


class ClaimLost(Exception):
    """The run is not this thread's. It may commit nothing more, but for late results."""


# None where the claim was lost.
Played = dict[Move, tuple[Run, Plan] | None]


def play(move: Move) -> tuple[Run, Plan]:
    """The run as it was committed, and what to do next."""
    played: Played = {}
    if not any(map(rules.has_window, move.tools)):  # A window is slow, and locks more than runs.
        played = _carpool.ride(move)
    if move not in played:
        played = _transact([move], skip_locked=False)
    if move not in played:
        raise Run.DoesNotExist
    if (result := played[move]) is None:
        raise ClaimLost
    if move.news:
        move.history.receive(move.news)
    return result


def _transact_together(moves: list[Move]) -> Played:
    """A move is left out if its run is locked, and all are if any of them raises."""
    try:
        return _transact(moves, skip_locked=True)
    except DATABASE_AWAY as error:
        if not str(getattr(error.__cause__, "sqlstate", "")).startswith(ROLLED_BACK):
            raise  # It may have committed.
    except Exception:
        pass  # Whichever move is to blame raises again on its own.
    return {}


_carpool = Carpool(_transact_together, seats=TURNS_PER_TRANSACTION)


def _transact(moves: list[Move], *, skip_locked: bool) -> Played:
    try:
        with change() as tx:
            locked = runs.lock_runs([move.run_id for move in moves], skip_locked=skip_locked)
            # Of two moves for one run, the second is left out.
            seated = {move: run for move in moves if (run := locked.pop(move.run_id, None))}
            played = _play_all(tx, seated) if seated else {}
            tx.flush()
            asking = [move for move, result in played.items() if result and result[1].ask_model]
            fetched = history.fetch({move.history: seated[move] for move in asking})
    finally:
        release_connection()
    for move in asking:
        move.news = fetched[move.history]
    return played


def _play_all(tx: Change, seated: dict[Move, Run]) -> Played:
    with_calls = [run.pk for move, run in seated.items() if move.has_open_calls and run.replies]
    calls = locks.open_calls_of(with_calls)
    controls = read_controls(tx, {run.requester_id for run in seated.values()})
    played: Played = dict.fromkeys(seated)
    for move, run in seated.items():
        if move.store is None:
            _take(tx, run, move.claim_id)
        if run.claim == move.claim_id:
            turn = Turn(tx, run, calls[run.pk])
            if move.store:
                move.store(turn)
            played[move] = run, plan_next(turn, controls)
    return played


def _take(tx: Change, run: Run, claim_id: UUID) -> None:
    early = run.retry_at and run.retry_at - tx.now > timedelta(milliseconds=5)
    if run.state == RunState.QUEUED and not early:
        tx.update(run, claim=claim_id, claimed_at=tx.now)
        runs.set_state(tx, run, RunState.RUNNING, retry_at=None, wake_at=None)
