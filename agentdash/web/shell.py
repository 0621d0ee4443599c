"""What surrounds every page: navigation, the count of approvals and the banners."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import NoReverseMatch, reverse
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.http import require_safe

from agentdash.accounts import second_factor
from agentdash.accounts.models import Role, User
from agentdash.refusals import NotAllowed
from agentdash.web.access import Request, requires

OPERATOR, APPROVER, AUDITOR, ADMIN = Role

# A link shows to those whom its view admits, so the two cannot disagree.
NAVIGATION = [
    (
        "",
        [
            ("conversations", "message", gettext_lazy("Conversations")),
            ("approvals", "inbox", gettext_lazy("Approvals")),
            ("tools", "wrench", gettext_lazy("Tools")),
            ("usage", "chart", gettext_lazy("Usage")),
        ],
    ),
    (
        gettext_lazy("Audit"),
        [
            ("history", "history", gettext_lazy("History")),
            ("timeline", "list", gettext_lazy("Timeline")),
            ("reports", "file", gettext_lazy("Reports")),
            ("tuning", "sliders", gettext_lazy("Tuning")),
        ],
    ),
    (
        gettext_lazy("Manage"),
        [
            ("people", "users", gettext_lazy("People")),
            ("pauses", "pause", gettext_lazy("Pauses")),
            ("status", "activity", gettext_lazy("Status")),
            ("erasure", "trash", gettext_lazy("Erasure")),
        ],
    ),
]
HOMES = {OPERATOR: "conversations", APPROVER: "approvals", AUDITOR: "history", ADMIN: "people"}


def context(request: HttpRequest) -> dict[str, Any]:
    return {"shell": Shell(request)}


@requires()
@require_safe
def home(request: Request) -> HttpResponse:
    for role, name in HOMES.items():
        if request.user.has_role(role):
            return redirect(name)
    raise NotAllowed(_("Your account has no role yet. Ask an admin for one."))


@requires(OPERATOR, APPROVER)
@require_safe
def approval_count(request: Request) -> HttpResponse:
    return render(request, "components/approval_count.html")


@requires()
@require_safe
def banners(request: Request) -> HttpResponse:
    return render(request, "components/banners.html")


@dataclass
class Link:
    name: str
    icon: str
    label: Any
    url: str
    is_current: bool = False


class Shell:
    """Everything is lazy, so a partial that shows none of it pays for none of it."""

    def __init__(self, request: HttpRequest) -> None:
        self.request = request

    @cached_property
    def user(self) -> User | None:
        """The user, once they are wholly signed in."""
        user = getattr(self.request, "user", None)
        if isinstance(user, User) and not second_factor.is_owed(user, self.request.session):
            return user
        return None

    @cached_property
    def navigation(self) -> list[tuple[Any, list[Link]]]:
        groups = [
            (heading, [link for entry in entries if (link := self._link(*entry))])
            for heading, entries in NAVIGATION
        ]
        above = [
            link for _heading, links in groups for link in links if self.path.startswith(link.url)
        ]
        if above:
            max(above, key=lambda link: len(link.url)).is_current = True
        return [(heading, links) for heading, links in groups if links]

    @property
    def path(self) -> str:
        return self.request.path

    @cached_property
    def approval_count(self) -> int:
        from agentdash.calls.models import Call

        return Call.objects.awaiting(self.user).count()

    @cached_property
    def pauses(self) -> list[Any]:
        from agentdash.calls.models import Pause

        return list(Pause.objects.all()) if self.user else []

    @cached_property
    def demo_agents(self) -> list[str]:
        from agentdash import config
        from agentdash.chat.claude import uses_demo

        return [name for name, agent in config.current().agents.items() if uses_demo(agent)]

    @cached_property
    def sample_accounts(self) -> list[User]:
        if not (self.user and self.user.is_sample):
            return []
        return list(User.objects.usable().filter(is_sample=True).order_by("pk"))

    def _link(self, name: str, icon: str, label: Any) -> Link | None:
        from django.urls import resolve

        try:
            url = reverse(name)
        except NoReverseMatch:
            return None
        roles = getattr(resolve(url).func, "roles", ())
        if self.user and (not roles or any(self.user.has_role(role) for role in roles)):
            return Link(name, icon, label, url)
        return None
