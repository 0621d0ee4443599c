"""The request rate per user, over pages and API and across web processes."""

import threading
import time
from collections import Counter
from contextlib import suppress

from django.conf import settings
from django.core.cache import cache
from django.utils.translation import gettext as _

from agentdash.accounts.models import User
from agentdash.refusals import TooMany

# A process reports to Redis once per this many requests, so most requests cost no round trip.
BATCH = 20


def check(user: User) -> None:
    """Count one request. Raises TooMany for the rest of the minute once the user is over."""
    minute = _minute()
    with minute.lock:
        minute.requests[user.pk] += 1
        report = minute.requests[user.pk] % BATCH == 0
    if report:
        key = f"requests:{user.pk}:{minute.number}"
        cache.add(key, 0, timeout=120)
        with suppress(ValueError):  # Redis was emptied between the two commands.
            if cache.incr(key, BATCH) > settings.REQUESTS_PER_MINUTE:
                minute.over.add(user.pk)
    if user.pk in minute.over:
        raise TooMany(
            _("You have sent more than %(limit)d requests in a minute. Try again in a minute.")
            % {"limit": settings.REQUESTS_PER_MINUTE}
        )


class _Minute:
    def __init__(self, number: int) -> None:
        self.number = number
        self.lock = threading.Lock()
        self.requests: Counter[int] = Counter()
        self.over: set[int] = set()


_current = _Minute(0)


def _minute() -> _Minute:
    global _current
    if (number := int(time.time() // 60)) != _current.number:
        _current = _Minute(number)
    return _current
