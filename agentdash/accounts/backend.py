from typing import Any

from allauth.account.auth_backends import AuthenticationBackend


class Backend(AuthenticationBackend):
    """Django asks this at sign-in and again on every request."""

    def user_can_authenticate(self, user: Any) -> bool:
        return user.is_usable
