"""Let threads that need the same trip at the same time make it together."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Carpool(Generic[Item, Result]):
    """One trip is made at a time, for everyone who arrived during the last one.

    Nobody waits for company: a thread that finds no trip under way makes its own at once.
    """

    def __init__(self, trip: Callable[[list[Item]], Result], *, seats: int) -> None:
        self.trip, self.seats = trip, seats
        self.lock = threading.Lock()
        self.line: list[_Rider[Item, Result]] = []

    def ride(self, item: Item) -> Result:
        """The result, or the exception, of the trip that took `item` along."""
        rider: _Rider[Item, Result] = _Rider(item)
        with self.lock:
            self.line.append(rider)
            is_first = len(self.line) == 1
        if not is_first:
            rider.called.wait()
        return (rider.outcome or self._drive()).result()

    def _drive(self) -> Future[Result]:
        riders, outcome = self.line[: self.seats], Future[Result]()
        try:
            outcome.set_result(self.trip([rider.item for rider in riders]))
        except BaseException as error:
            outcome.set_exception(error)
        with self.lock:
            del self.line[: len(riders)]
            next_driver = self.line[:1]
        for rider in riders:
            rider.outcome = outcome
        for rider in riders + next_driver:
            rider.called.set()
        return outcome


class _Rider(Generic[Item, Result]):
    def __init__(self, item: Item) -> None:
        self.item = item
        self.called = threading.Event()
        self.outcome: Future[Result] | None = None
