"""Which channels do not work, for the admin's status page."""

from dataclasses import dataclass
from datetime import datetime

from agentdash.accounts.models import User
from agentdash.notify.channels import configured_channels
from agentdash.notify.models import Delivery, Failure


@dataclass(frozen=True)
class FailingChannel:
    name: str
    error: str
    since: datetime
    last_at: datetime
    waiting: int


def failing_channels() -> list[FailingChannel]:
    """Those whose last attempt failed, longest first. Nothing in them is secret."""
    names = {channel.key: channel.name for channel in configured_channels()}
    failures = list(Failure.objects.filter(channel__in=names).order_by("since"))
    users = User.objects.usable().exclude(email="").in_bulk([f.user_id for f in failures])
    found = []
    for failure in failures:
        name, waiting = names[failure.channel], Delivery.objects.filter(channel=failure.channel)
        if failure.user_id:
            if failure.user_id not in users:
                continue
            name = f"{name} ({users[failure.user_id].username})"
            waiting = waiting.filter(user_id=failure.user_id)
        found.append(
            FailingChannel(name, failure.error, failure.since, failure.last_at, waiting.count())
        )
    return found
