"""The tool loop: one worker thread drives one run until it ends or has to wait.

The thread alternates between slow work outside any transaction (asking the model, previewing,
waiting for tools) and a turn: one short transaction under the run's lock that stores what
came back and decides what comes next. All that a turn decides follows from the rows, so any
worker can take over at any point.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from uuid import UUID

from agentdash import live
from agentdash.audit.changes import change
from agentdash.calls import attempts, execution, locks
from agentdash.calls.attempts import DATABASE_AWAY, DATABASE_PATIENCE_SECONDS, Attempt
from agentdash.calls.execution import Outcome
from agentdash.calls.models import Call
from agentdash.calls.proposals import propose, release_connection
from agentdash.chat import claims, runs, setbacks, steps
from agentdash.chat.claude import model_for
from agentdash.chat.claude.client import Exchange
from agentdash.chat.claude.prices import meter
from agentdash.chat.claude.reply import Reply
from agentdash.chat.claude.request import encode_request, freeze_prompt
from agentdash.chat.history import UNFINISHED, History
from agentdash.chat.models import Conversation, Prompt, Run, RunState, Step
from agentdash.chat.planning import Plan, Turn, agent_of, plan_next
from agentdash.chat.reasons import Reason
from agentdash.config import Agent
from agentdash.postgres.rows import load
from tools_app.definition import Risk

logger = logging.getLogger(__name__)

LOOK_AGAIN_SECONDS = 0.25


def drive(run_id: UUID) -> None:
    """Move a queued run as far as it goes. For any other run, this does nothing."""
    with claims.hold() as claim:
        driver = Driver(run_id, claim)
        try:
            driver.drive()
        except DATABASE_AWAY:
            logger.warning("The database went away; the sweep takes over", extra={"run": run_id})
        except Exception:
            logger.exception("The run failed", extra={"run": run_id})
            driver.fail()
        finally:
            driver.let_go()


class ClaimLost(Exception):
    """The run is not this thread's. It may commit nothing more, but for late results."""


class Driver:
    def __init__(self, run_id: UUID, claim: claims.Claim) -> None:
        self.run_id, self.claim = run_id, claim
        self.plan = Plan()
        self.attempts: list[Attempt] = []
        self.run: Run
        self.history: History | None = None

    def drive(self) -> None:
        try:
            with self.turn(taking=True):
                pass
            while self.run.claim == self.claim.id:
                if self.plan.to_check:
                    self.check_calls()
                elif self.plan.ask_model:
                    self.ask_model()
                else:
                    self.collect_outcomes()
        except (ClaimLost, Run.DoesNotExist):  # A restore takes later runs away.
            return

    def ask_model(self) -> None:
        run, agent = self.run, agent_of(self.run)
        if self.history is None:
            self.history = History(*load(Conversation, "WHERE id = %s", [run.conversation_id]))
        history, conversation = self.history, self.history.conversation
        history.catch_up(run.number)
        frozen = conversation.prompt
        release_connection()

        prompt = frozen or freeze_prompt(agent)
        max_tokens = run.max_tokens or agent.max_tokens
        draft = live.Draft(conversation.pk, run.pk, run.last_step + 1)
        try:
            reply = self.request_reply(agent, prompt, history, max_tokens, draft)
            asked, usage = steps.judge(reply, run, history), meter(reply)
            with self.turn(calls=[]) as turn:
                step = steps.record_step(turn.tx, turn.run, reply, usage, prompt.pk)
                if conversation.prompt_id is None:
                    turn.tx.ensure(prompt)
                if turn.run.has_ended:
                    return
                if reply.fault:
                    setbacks.handle_fault(turn.tx, turn.run, conversation, reply.fault, max_tokens)
                else:
                    _accept(turn, conversation, prompt, step, asked)
        finally:
            draft.close()

    def request_reply(
        self, agent: Agent, prompt: Prompt, history: History, max_tokens: int, draft: live.Draft
    ) -> Reply:
        model = model_for(agent)
        body = encode_request(
            model=model,
            max_tokens=max_tokens,
            effort=agent.effort,
            prompt=prompt,
            messages=history.messages,
        )
        exchange = Exchange(model, body, draft.add)
        self.claim.cancel_request = exchange.cancel
        reply = exchange.result()
        self.claim.cancel_request = None
        if reply.fault and not reply.stop_reason and draft.pieces:
            reply.blocks = [{"type": "text", "text": "".join(draft.pieces)}]
        return reply

    def check_calls(self) -> None:
        proposals = {
            call.pk: propose(
                call.agent,
                call.tool,
                call.revision.argument_values,
                requester=call.requester_name,
                fresh=call.risk != Risk.READ,
            )
            for call in self.plan.to_check
        }
        revisions = {call.pk: call.revision for call in self.plan.to_check}
        with self.turn() as turn:
            for call in turn.open_calls:
                if call.pk in revisions and call.revision_id == revisions[call.pk].pk:
                    call.revision = revisions[call.pk]
                    turn.proposals[call.pk] = proposals[call.pk]

    def collect_outcomes(self) -> None:
        at_most = LOOK_AGAIN_SECONDS if self.plan.others_wait else float("inf")
        outcomes = attempts.wait_for_any(self.attempts, at_most)
        # A result is worth waiting for: without it the call would be unknown.
        for tries_left in reversed(range(DATABASE_PATIENCE_SECONDS)):
            try:
                with self.turn() as turn:
                    _record_outcomes(turn, outcomes)
                    self.lose_calls_never_entered(turn)
                break
            except DATABASE_AWAY:
                if not tries_left:
                    raise
                time.sleep(1)
        for attempt, outcome in outcomes.items():
            self.attempts.remove(attempt)
            if outcome.overdue:
                attempt.give_up()

    def lose_calls_never_entered(self, turn: Turn) -> None:
        """A commit whose answer was lost may have started calls that this thread never entered."""
        entered = {(attempt.call.pk, attempt.call.attempts) for attempt in self.attempts}
        others = [call for call in turn.open_calls if (call.pk, call.attempts) not in entered]
        execution.lose_running_calls(turn.tx, others, may_repeat=not turn.run.has_ended)

    @contextmanager
    def turn(self, *, taking: bool = False, calls: list[Call] | None = None) -> Iterator[Turn]:
        """Lock the run, let the caller store what it has, plan, commit, and only then act."""
        try:
            with change() as tx:
                run = runs.lock_run(self.run_id)
                turn = Turn(tx, run, calls=[] if run.replies == 0 else calls)
                if taking:
                    self.take(turn)
                if run.claim != self.claim.id:
                    raise ClaimLost
                yield turn
                plan = plan_next(turn)
        finally:
            release_connection()
        self.run, self.plan = run, plan
        self.attempts += [Attempt(start) for start in plan.starts]

    def take(self, turn: Turn) -> None:
        tx, run = turn.tx, turn.run
        early = run.retry_at and run.retry_at - tx.now > timedelta(milliseconds=5)
        if run.state == RunState.QUEUED and not early:
            tx.update(run, claim=self.claim.id, claimed_at=tx.now)
            runs.set_state(tx, run, RunState.RUNNING, retry_at=None, wake_at=None)

    def fail(self) -> None:
        """End the run after a bug, which would otherwise strike again at every recovery."""
        with change() as tx:
            run = runs.lock_run(self.run_id)
            if run.claim == self.claim.id or run.state == RunState.QUEUED:
                calls = locks.open_calls(run.pk)
                execution.lose_running_calls(tx, calls, may_repeat=False)
                tx.update(run, claim=None)
                if not run.has_ended:
                    runs.end_run(tx, run, RunState.FAILED, Reason.INTERNAL_ERROR, open_calls=calls)

    def let_go(self) -> None:
        release_connection()
        for attempt in self.attempts:
            attempt.give_up()


def _accept(
    turn: Turn, conversation: Conversation, prompt: Prompt, step: Step, asked: list[steps.Asked]
) -> None:
    tx, run = turn.tx, turn.run
    if conversation.prompt_id is None:
        tx.update(conversation, prompt=prompt)
    tx.update(run, replies=run.replies + 1, failures=0, recoveries=0)
    turn.calls = [steps.request_call(tx, run, *numbered) for numbered in enumerate(asked)]
    turn.proposals = {call.pk: use.proposal for call, use in zip(turn.calls, asked, strict=True)}
    if not asked and step.stop_reason not in UNFINISHED:
        tx.update(run, answer=step.reply)
        runs.end_run(tx, run, RunState.DONE)


def _record_outcomes(turn: Turn, outcomes: dict[Attempt, Outcome]) -> None:
    running = {(c.pk, c.attempts): c for c in turn.running_calls}
    for attempt, outcome in outcomes.items():
        if call := running.get((attempt.call.pk, attempt.call.attempts)):
            execution.finish_call(turn.tx, call, outcome, may_repeat=not turn.run.has_ended)
