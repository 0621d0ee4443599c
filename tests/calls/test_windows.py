"""Ways round a rule's window, and ways to trip it by mistake."""

import pytest

from agentdash.calls import actions
from agentdash.calls.execution import Outcome, record_late_result
from agentdash.calls.models import CallState
from tests.harness import bank
from tests.harness.desk import BANK
from tests.harness.model import use

PAY = """
[tools.pay]
kind = "http"
description = "Pay."
method = "POST"
url = "{url}/ledger/pay"
risk = "write"
input_schema = {{ type = "object", properties = {{ to = {{}}, amount = {{}} }} }}

[[rules]]
name = "Total"
tool = "pay"
window_seconds = 60
window_by = ["to"]
when = "window.sum.amount > 100"
"""
PRICE_LIMIT = """
[[rules]]
name = "Limit"
tool = "set_price"
window_seconds = 60
when = "window.sum.price > 100"
deny = "Too much"
"""


@pytest.fixture
def pay(desk):
    """Ask for these (to, amount) pairs in one step, and give the states of the calls."""
    desk.configure(PAY.format(url=desk.model.url), base=BANK.replace('"tag"', '"tag", "pay"'))
    return lambda *pairs: desk.states(desk.ask([use("pay", to=t, amount=a) for t, a in pairs]))


def test_an_amount_counts_however_it_is_written(pay):
    amounts = ["1e3", "+500", " 500 ", "500.", ".5E3", 5e22]
    pairs = [(to, amount) for to, large in enumerate(amounts) for amount in (1, large)]
    assert pay(*pairs) == ["succeeded", "pending"] * len(amounts)
    assert pay(("A", "1e1"), ("A", "+5"), ("A", None)) == ["succeeded"] * 3


def test_an_amount_that_cannot_be_added_up_closes_the_gate(pay):
    amounts = ["1,000,000", "1_000", "\u0665\u0660\u0660", "1e9999", [500], {"value": 500}]
    pairs = [(to, amount) for to, odd in enumerate(amounts) for amount in (1, odd)]
    assert pay(*pairs) == ["succeeded", "pending"] * len(amounts)


def test_another_spelling_of_an_account_shares_its_window(pay):
    spellings = [("NL12AB", "nl12 ab"), ("123456", "123-456\u200b"), ("77", 77), (8, 8.0)]
    pairs = [(to, 60) for same in spellings for to in same]
    assert pay(*pairs) == ["succeeded", "pending"] * len(spellings)
    assert pay(("甲", 60), ("乙", 60)) == ["succeeded"] * 2


def test_long_ids_among_the_arguments_do_not_trip_a_window(pay):
    assert pay(*[(2**62, 1)] * 3, ("9" * 20, 1)) == ["succeeded"] * 4


def test_a_new_limit_holds_for_calls_that_were_approved_before_it(desk, abe):
    gate = '[[rules]]\nname = "Gate"\ntool = "set_price"\n'
    desk.configure(gate)
    run = desk.ask([use("set_price", price=60)] * 2)
    for call in desk.calls(run):
        desk.decide(call, abe)
    desk.configure(gate + PRICE_LIMIT)
    assert desk.states(desk.work(run)) == ["succeeded", "denied"]


def test_a_repeated_attempt_is_not_judged_by_calls_that_came_after_it(desk):
    desk.configure(PRICE_LIMIT.replace('deny = "Too much"', ""))
    desk.books.troubles = [bank.no_answer()]
    run = desk.ask([use("set_price", price=60)] * 2)
    assert desk.states(run) == ["succeeded", "pending"]


def test_a_call_recorded_as_failed_counts_once_its_tool_reports_success(desk, abe):
    desk.configure(PRICE_LIMIT)
    desk.books.troubles = [bank.no_answer()] * 3
    (call,) = desk.calls(desk.ask([use("set_price", price=60)]))
    actions.resolve_call(call.pk, actor=abe, succeeded=False)
    record_late_result(call.pk, Outcome(CallState.SUCCEEDED, "set"))
    assert desk.states(desk.ask([use("set_price", price=60)])) == ["denied"]
