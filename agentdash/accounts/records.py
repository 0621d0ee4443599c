"""How every change to an account begins and ends: with one lock, and with an event."""

from functools import partial
from typing import Any

from django.utils.translation import gettext as _

from agentdash import live
from agentdash.accounts.models import Role, User
from agentdash.audit.catalogue import EventType
from agentdash.audit.changes import Change
from agentdash.postgres import advisory
from agentdash.refusals import NotAllowed, NotFound


def lock_accounts(*, actor: User | None, needs: Role | None = Role.ADMIN) -> User | None:
    """Returns the actor as they are now. No actor means the command line, which may do anything.

    Accounts change one at a time, or two admins could remove each other at the same moment.
    """
    advisory.hold(advisory.ACCOUNTS)
    if actor is None:
        return None
    current = User.objects.usable().filter(pk=actor.pk).first()
    if current is None or (needs and not current.has_role(needs)):
        raise NotAllowed(_("Only admins can change accounts."))
    return current


def lock_account(
    user_id: int, *, actor: User | None, by_owner: bool = False, by_admin: bool = True
) -> User:
    as_owner = by_owner and actor is not None and actor.pk == user_id
    if actor is not None and not as_owner and not by_admin:
        raise NotAllowed(_("Only the account's owner can do that."))
    lock_accounts(actor=actor, needs=None if as_owner else Role.ADMIN)
    user = User.objects.select_for_update(no_key=True).filter(pk=user_id).first()
    if user is None:
        raise NotFound(_("That account no longer exists."))
    return user


def add_sponsor(user: User, actor: User | None) -> None:
    """Whoever could have gained control of an account, and whoever could control them."""
    if actor is not None:
        user.sponsor_ids = sorted({*user.sponsor_ids, actor.pk, *actor.sponsor_ids} - {user.pk})


def record(tx: Change, type: EventType, user: User, actor: User | None, **data: Any) -> None:
    tx.record(type, actor=actor, data={"user": user.pk, "name": user.username, **data})


def recheck_streams(tx: Change, user: User) -> None:
    tx.after_commit(partial(live.publish, f"user:{user.pk}", "access", urgent=True))


def named(user: User) -> dict[str, str]:
    return {"name": user.username}
