"""Whether a session has shown the second factor that its user's roles require."""

from allauth.mfa.models import Authenticator
from django.contrib.sessions.backends.base import SessionBase
from django.db.models import OuterRef, QuerySet

from agentdash.accounts.models import User

SESSION_KEY = "second_factor_of"
FACTORS = [Authenticator.Type.TOTP, Authenticator.Type.WEBAUTHN]


def is_owed(user: User, session: SessionBase) -> bool:
    return user.needs_second_factor and session.get(SESSION_KEY) != user.pk


def is_enrolled(user: User) -> bool:
    return factors_of(user).exists()


def factors_of(user: User | OuterRef) -> QuerySet[Authenticator]:
    return Authenticator.objects.filter(user=user, type__in=FACTORS)


def note_shown(user: User, session: SessionBase) -> None:
    session[SESSION_KEY] = user.pk
