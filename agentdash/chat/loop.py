"""The tool loop: one worker thread drives one run until it ends or has to wait.

The thread alternates between slow work outside any transaction (asking the model, previewing,
waiting for tools) and a turn, which stores what came back and decides what comes next. All
that a turn decides follows from the rows, so any worker can take over at any point.
"""

import logging
import time
from collections.abc import Callable
from contextlib import closing, suppress
from copy import copy
from typing import Any
from uuid import UUID

from agentdash import live
from agentdash.audit.changes import change
from agentdash.calls import attempts, execution, locks
from agentdash.calls.attempts import DATABASE_AWAY, DATABASE_PATIENCE_SECONDS, Attempt
from agentdash.calls.execution import Outcome
from agentdash.calls.proposals import propose, release_connection
from agentdash.chat import claims, runs, setbacks, steps, turns
from agentdash.chat.claude import model_for
from agentdash.chat.claude.client import Exchange
from agentdash.chat.claude.prices import meter
from agentdash.chat.claude.reply import Reply
from agentdash.chat.claude.request import encode_request, freeze_prompt, stored_prompt
from agentdash.chat.history import UNFINISHED, History
from agentdash.chat.models import Conversation, Prompt, Run, RunState, Step
from agentdash.chat.planning import Plan, Turn, agent_of
from agentdash.chat.reasons import Reason
from agentdash.config import Agent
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


class Driver:
    def __init__(self, run_id: UUID, claim: claims.Claim) -> None:
        self.run_id, self.claim = run_id, claim
        self.plan = Plan()
        self.attempts: list[Attempt] = []
        self.run: Run
        self.history = History()

    def drive(self) -> None:
        with suppress(turns.ClaimLost, Run.DoesNotExist):  # A restore takes later runs away.
            self.play(None)
            while self.run.claim == self.claim.id:
                if self.plan.to_check:
                    self.check_calls()
                elif self.plan.ask_model:
                    self.ask_model()
                else:
                    self.collect_outcomes()

    def play(self, store: Callable[[Turn], None] | None, **details: Any) -> None:
        """Have a turn, and only once it has committed enter the tools that it started."""
        move = turns.Move(self.run_id, self.claim.id, self.history, store, **details)
        self.run, self.plan = turns.play(move)
        self.attempts += [Attempt(start) for start in self.plan.starts]

    def ask_model(self) -> None:
        run, agent, conversation = self.run, agent_of(self.run), self.history.conversation
        prompt = stored_prompt(conversation.prompt_id) if conversation.prompt_id else None
        prompt = prompt or freeze_prompt(agent)
        release_connection()
        max_tokens = run.max_tokens or agent.max_tokens

        def store(turn: Turn) -> None:
            step = steps.record_step(turn.tx, turn.run, reply, usage, prompt.pk)
            if conversation.prompt_id is None:
                turn.tx.ensure(prompt)
            if turn.run.has_ended:
                return
            row = copy(conversation)  # A rollback must leave no trace in memory either.
            if reply.fault:
                setbacks.handle_fault(turn.tx, turn.run, row, reply.fault, max_tokens)
            else:
                _accept(turn, row, prompt, step, asked)

        with closing(live.Draft(conversation.pk, run.pk, run.last_step + 1)) as draft:
            reply = self.request_reply(agent, prompt, max_tokens, draft)
            asked, usage = steps.judge(reply, run, self.history), meter(reply)
            self.play(store, has_open_calls=False, tools=[use.tool for use in asked])
        # Only a turn that accepted the reply, and so froze its prompt, goes on to another request.
        conversation.prompt_id = prompt.pk

    def request_reply(
        self, agent: Agent, prompt: Prompt, max_tokens: int, draft: live.Draft
    ) -> Reply:
        model = model_for(agent)
        body = encode_request(
            model=model,
            max_tokens=max_tokens,
            effort=agent.effort,
            prompt=prompt,
            messages=self.history.messages,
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

        def store(turn: Turn) -> None:
            for call in turn.open_calls:
                if call.pk in revisions and call.revision_id == revisions[call.pk].pk:
                    call.revision = revisions[call.pk]
                    turn.proposals[call.pk] = proposals[call.pk]

        release_connection()
        self.play(store, tools=[call.tool for call in self.plan.to_check])

    def collect_outcomes(self) -> None:
        at_most = LOOK_AGAIN_SECONDS if self.plan.others_wait else float("inf")
        outcomes = attempts.wait_for_any(self.attempts, at_most)

        def store(turn: Turn) -> None:
            _record_outcomes(turn, outcomes)
            self.lose_calls_never_entered(turn)

        # A result is worth waiting for: without it the call would be unknown.
        for tries_left in reversed(range(DATABASE_PATIENCE_SECONDS)):
            try:
                self.play(store)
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
