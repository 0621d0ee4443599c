"""Decide, under the run's lock, what a run does next."""

from dataclasses import dataclass, field
from datetime import timedelta
from uuid import UUID

from agentdash import config
from agentdash.audit.changes import Change
from agentdash.calls import execution, shares
from agentdash.calls.execution import Start
from agentdash.calls.models import Call, CallState
from agentdash.calls.pauses import is_paused
from agentdash.calls.proposals import Proposal
from agentdash.chat import claims, runs
from agentdash.chat.controls import Controls
from agentdash.chat.models import Run, RunState
from agentdash.chat.reasons import Reason
from agentdash.config import Agent
from tools_app.definition import Risk

CROWDED_TOOL_WAIT = timedelta(seconds=1)


@dataclass
class Turn:
    tx: Change
    run: Run
    calls: list[Call]
    # Proposals are good for one turn only: whatever runs next may change the facts.
    proposals: dict[UUID, Proposal] = field(default_factory=dict)

    @property
    def open_calls(self) -> list[Call]:
        return [call for call in self.calls if call.is_open]

    @property
    def running_calls(self) -> list[Call]:
        return [call for call in self.open_calls if call.state == CallState.RUNNING]


@dataclass
class Plan:
    """What the last turn left to do outside the transaction."""

    ask_model: bool = False
    starts: list[Start] = field(default_factory=list)
    to_check: list[Call] = field(default_factory=list)
    others_wait: bool = False


def plan_next(turn: Turn, controls: Controls) -> Plan:
    """Start what may start. With nothing left for this worker to do, let go of the run."""
    tx, run, plan = turn.tx, turn.run, Plan()
    if run.state == RunState.RUNNING:
        if controls.is_our_config and not claims.draining.is_set():
            _plan_calls(turn, controls, plan)
            if not turn.open_calls:
                _plan_request(turn, controls, plan)
        elif not turn.running_calls:
            runs.queue_run(tx, run, config_digest=controls.config_digest)
    if run.has_ended and not turn.running_calls:
        tx.update(run, claim=None)
    return plan


def agent_of(run: Run) -> Agent:
    """Today's agent. One that was removed still answers, with no tool that it may use."""
    agents = config.current().agents
    if run.agent in agents:
        return agents[run.agent]
    model = next(iter(agents.values())).model
    return Agent(name=run.agent, system="", model=model, tools=[])


def _plan_calls(turn: Turn, controls: Controls, plan: Plan) -> None:
    """Reads start together. Other calls go one at a time, in reply order among the ready."""
    tx, run = turn.tx, turn.run
    changing = any(call.risk != Risk.READ for call in turn.running_calls)
    paused = crowded = False
    for call in turn.open_calls:
        if call.state != CallState.READY or (changing and call.risk != Risk.READ):
            continue
        if is_paused(controls.pauses, run.agent, call.tool):
            paused = True
            continue
        if shares.is_crowded(call.tool):
            crowded = True
            continue
        if call.pk not in turn.proposals:
            plan.to_check.append(call)
        elif start := execution.start_call(tx, call, turn.proposals[call.pk]):
            plan.starts.append(start)
        else:
            continue
        changing |= call.risk != Risk.READ

    states = {call.state for call in turn.open_calls}
    if plan.to_check or CallState.RUNNING in states:
        plan.others_wait = len(states) > 1
    elif crowded:
        runs.queue_run(tx, run, Reason.TOOL_BUSY, at=tx.now + CROWDED_TOOL_WAIT)
    elif paused:
        _wait(turn, Reason.PAUSED)
    elif states:
        _wait(turn, runs.reason_to_wait(turn.open_calls))


def _plan_request(turn: Turn, controls: Controls, plan: Plan) -> None:
    tx, run = turn.tx, turn.run
    if run.replies >= agent_of(run).max_steps:
        runs.end_run(tx, run, RunState.FAILED, Reason.MAX_STEPS)
    elif budget := controls.spent_budget(run):
        runs.end_run(tx, run, RunState.FAILED, budget)
    elif is_paused(controls.pauses, run.agent):
        _wait(turn, Reason.PAUSED)
    else:
        plan.ask_model = True


def _wait(turn: Turn, reason: Reason) -> None:
    runs.set_state(turn.tx, turn.run, RunState.WAITING, reason, claim=None)
