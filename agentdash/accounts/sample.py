"""One account per role, so that one person can try them all. Only the sample configuration's."""

from django.db.models import QuerySet
from django.utils.crypto import constant_time_compare, salted_hmac

from agentdash.accounts.actions import insert_account
from agentdash.accounts.models import Role, User, on_sample_configuration
from agentdash.accounts.records import lock_accounts
from agentdash.audit.changes import change
from agentdash.refusals import Conflict

LINK_PATH = "sample/"
# The suffix leaves the plain names free for real people.
CAST = [
    ("olga.sample", Role.OPERATOR, []),
    ("abe.sample", Role.APPROVER, ["finance"]),
    ("bima.sample", Role.APPROVER, ["finance"]),
    ("audrey.sample", Role.AUDITOR, []),
    ("dewi.sample", Role.ADMIN, []),
]


def prepare() -> str:
    """Create the accounts that are missing. Returns the path of the link that signs in."""
    if not on_sample_configuration():
        raise Conflict("The sample accounts exist only on the sample configuration.")
    with change() as tx:
        lock_accounts(actor=None)
        for username, role, groups in CAST:
            if not User.objects.named(username).exists():
                user = User(username=username, roles=[role], groups=groups, is_sample=True)
                insert_account(tx, user, actor=None, source="sample")
    return f"/{LINK_PATH}?key={_key()}"


def accounts() -> QuerySet[User]:
    """Empty under any other configuration."""
    return User.objects.usable().filter(is_sample=True).order_by("pk")


def account_for(key: str) -> User | None:
    return accounts().first() if constant_time_compare(key.encode(), _key()) else None


def _key() -> str:
    return salted_hmac("agentdash.sample", "link", algorithm="sha256").hexdigest()[:32]
