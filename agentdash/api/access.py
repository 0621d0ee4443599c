"""Who may use an endpoint. It is settled before the request's body is looked at."""

from django.http import HttpRequest
from ninja.security import HttpBearer

from agentdash.accounts import rates, tokens
from agentdash.accounts.models import Role, User
from agentdash.refusals import NotAllowed


class Request(HttpRequest):
    """The request as an endpoint gets it."""

    auth: User
    token: str


class Token(HttpBearer):
    """Admit the owner of a live token who holds any of `roles`."""

    def __init__(self, *roles: Role) -> None:
        super().__init__()
        self.roles = roles

    def authenticate(self, request: HttpRequest, token: str) -> User | None:
        user = tokens.authenticate(token)
        if user is None:
            return None
        rates.check(user)
        if not any(map(user.has_role, self.roles)):
            raise NotAllowed(f"This needs one of these roles: {', '.join(self.roles)}.")
        request.token = token  # type: ignore[attr-defined]
        return user
