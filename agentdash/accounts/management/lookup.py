from difflib import get_close_matches

from agentdash.accounts.models import User
from agentdash.refusals import NotFound


def find_account(name: str) -> User:
    """The account that someone named on the command line."""
    if user := User.objects.named(name.encode(errors="replace").decode()).first():
        return user
    close = get_close_matches(name, User.objects.values_list("username", flat=True), n=1)
    hint = f"did you mean {close[0]}?" if close else "see agentdash user list."
    raise NotFound(f"There is no account {name!r}: {hint}")
