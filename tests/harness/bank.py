"""Tools for tests of the gate and the loop. `books` is the world outside that they act on."""

import threading
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from typing import Any

from agentdash import Context, OutcomeUnknown, Preview, ToolError, tool


class Books:
    def __init__(self):
        self.effects = []
        self.keys = []
        self.statuses = {}
        self.entered = threading.Semaphore(0)
        self.release = threading.Event()
        self.meeting = threading.Barrier(2, timeout=5)
        self.troubles = []
        self.slow_previews = 0

    def enter(self, *effect, key=None):
        self.effects.append(effect)
        self.keys.append(key)
        self.entered.release()
        if self.troubles and (trouble := self.troubles.pop(0)):
            if trouble != "hang":
                raise trouble
            assert self.release.wait(30)


books = Books()


def reset():
    global books
    books.release.set()
    books = Books()
    return books


@tool(risk="read")
def stock(sku: str) -> dict:
    """Count one product."""
    books.enter("stock", sku)
    if sku == "none":
        raise ToolError("No such SKU.")
    return {"sku": sku, "units": 42}


@tool(risk="read")
def meet() -> str:
    """Return once another call is inside this tool too."""
    books.meeting.wait()
    return "met"


@tool(risk="read")
def odd(kind: str) -> Any:
    """Return a value that JSON or Postgres dislikes."""
    jakarta = timezone(timedelta(hours=7))
    return {
        "nul": {"k\0ey": "INV\0-42"},
        "surrogate": "half \ud83d",
        "numbers": {
            "avg": float("nan"),
            "total": Decimal("19999.90"),
            "at": datetime(2027, 3, 10, 2, tzinfo=jakarta),
            "id": 2**70,
        },
        "blank": " ",
        "nothing": None,
        "huge": "log line\n" * 1_700_000 if kind == "huge" else "",
    }[kind]


@tool(risk="write")
def tag(ctx: Context, order: str) -> str:
    """Tag an order."""
    books.enter("tag", order, key=ctx.idempotency_key)
    return "tagged"


@tool(risk="write", idempotent=True)
def set_price(ctx: Context, price: int) -> str:
    """Set the price."""
    books.enter("set_price", price, key=ctx.idempotency_key)
    return "set"


def describe_refund(order: str, amount: int) -> Preview:
    if order == "none":
        raise ToolError("No such order.")
    if order == "slow":
        books.slow_previews += 1
        books.release.wait(30)
    facts = {"status": books.statuses.get(order, "paid")}
    return Preview(f"Refund {amount} on {order}", facts, {"refunds so far": len(books.effects)})


@tool(risk="irreversible", preview=describe_refund)
def refund(ctx: Context, order: str, amount: int) -> dict:
    """Refund an order."""
    books.enter("refund", order, amount, key=ctx.idempotency_key)
    books.statuses[order] = "refunded"
    return {"refunded": amount, "facts": ctx.facts}


@tool
def cancel(ctx: Context, order: str) -> str:
    """Cancel an order."""
    books.enter("cancel", order, key=ctx.idempotency_key)
    return "cancelled"


def no_answer():
    return OutcomeUnknown("The bank did not answer.")
