"""What an account's name, address, roles and groups may be."""

import re
import unicodedata
from collections.abc import Iterable

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.utils.translation import gettext as _

from agentdash.accounts.models import Role, User
from agentdash.refusals import Invalid

USERNAME = re.compile(r"\w[\w.@+-]{0,149}")
MAX_GROUP_CHARS = 150


def clean_username(text: str) -> str:
    username = User.normalize_username(text.strip())
    if not USERNAME.fullmatch(username):
        raise Invalid(
            _(
                "A username starts with a letter or digit and has up to 150 letters, digits and "
                ". @ + - _ with no spaces."
            )
        )
    return username


def clean_email(text: str) -> str:
    email = text.strip()
    if email and not is_email(email):
        raise Invalid(_("%(email)r is not an e-mail address.") % {"email": email})
    return email


def clean_roles(roles: Iterable[str]) -> list[str]:
    chosen = set(roles)
    if unknown := chosen - set(Role.values):
        raise Invalid(
            _("There is no role %(role)r. The roles are: %(roles)s.")
            % {"role": min(unknown), "roles": ", ".join(Role.values)}
        )
    return [role for role in Role.values if role in chosen]


def clean_groups(groups: Iterable[str]) -> list[str]:
    cleaned = sorted({unicodedata.normalize("NFC", group.strip()) for group in groups} - {""})
    for group in cleaned:
        if not is_group(group):
            raise Invalid(_("%(group)r cannot be the name of a group.") % {"group": group[:200]})
    return cleaned


def is_group(name: str) -> bool:
    # Rules use * for "any group".
    return name.isprintable() and name.strip() != "*" and len(name) <= MAX_GROUP_CHARS


def is_email(text: str) -> bool:
    try:
        validate_email(text)
    except ValidationError:
        return False
    return len(text) <= 254
