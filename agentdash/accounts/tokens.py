"""API tokens: random, stored hashed, expiring and revocable."""

import hashlib
import secrets
from datetime import timedelta

from django.db import connection
from django.utils import timezone
from django.utils.translation import gettext as _

from agentdash.accounts.models import Token, User
from agentdash.audit.changes import change
from agentdash.refusals import Invalid

PREFIX = "agd_"
DEFAULT_DAYS = 90
MAX_DAYS = 3650

_FIELDS = [field.attname for field in User._meta.concrete_fields]
# Every API request runs this, and building it through the ORM costs more than running it.
_OWNER = f"""
    SELECT {", ".join(f'u."{name}"' for name in _FIELDS)}
    FROM accounts_token t JOIN accounts_user u ON u.id = t.user_id
    WHERE t.digest = %s AND t.expires_at > %s
"""


def authenticate(raw: str) -> User | None:
    """The owner of a live token, in one query.

    A token is a single factor, so it never stands for someone whose role needs two.
    """
    with connection.cursor() as cursor:
        cursor.execute(_OWNER, [digest(raw.strip()), timezone.now()])
        row = cursor.fetchone()
    if row is None:
        return None
    user = User.from_db(connection.alias, _FIELDS, row)
    return user if user.is_usable and not user.needs_second_factor else None


def create_token(
    user_id: int, *, actor: User | None, name: str = "", days: int = DEFAULT_DAYS
) -> str:
    """Returns the token, which cannot be read again."""
    if not 1 <= days <= MAX_DAYS:
        raise Invalid(_("A token lasts from 1 to %(days)d days.") % {"days": MAX_DAYS})
    raw = PREFIX + secrets.token_urlsafe(32)
    with change() as tx:
        user = User.objects.select_for_update().get(pk=user_id)
        token = Token.objects.create(
            user=user,
            name=name,
            digest=digest(raw),
            last_characters=raw[-4:],
            expires_at=tx.now + timedelta(days=days),
        )
    return raw


def digest(secret: str) -> str:
    """A fast hash is enough, because the secrets are 256 random bits."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
