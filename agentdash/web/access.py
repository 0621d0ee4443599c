"""Who may open a view. Every view is decorated with `requires` or `public`."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from django.contrib.auth import logout
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import resolve_url
from django.utils.translation import gettext as _
from django_htmx.middleware import HtmxDetails

from agentdash.accounts import rates, second_factor
from agentdash.accounts.models import Role, User
from agentdash.refusals import NotAllowed

View = TypeVar("View", bound=Callable[..., HttpResponseBase])


class Request(HttpRequest):
    """The request as a view under `requires` gets it."""

    user: User
    htmx: HtmxDetails


def requires(*roles: Role, while_enrolling: bool = False) -> Callable[[View], View]:
    """Admit signed-in users who hold any of `roles`, or all of them if none is given.

    `while_enrolling` also admits someone who has yet to set up a required second factor.
    """

    def decorate(view: View) -> View:
        @wraps(view)
        def guarded(request: Request, *args: Any, **kwargs: Any) -> HttpResponseBase:
            if not request.user.is_authenticated:
                return _detour(request, "account_login")
            rates.check(request.user)
            if roles and not any(request.user.has_role(role) for role in roles):
                names = ", ".join(str(Role(role).label) for role in roles)
                raise NotAllowed(_("This needs one of these roles: %(roles)s.") % {"roles": names})
            if second_factor.is_owed(request.user, request.session):
                if second_factor.is_enrolled(request.user):
                    # This session is older than the factor, and must not be able to add its own.
                    logout(request)
                    return _detour(request, "account_login")
                if not while_enrolling:
                    return _detour(request, "mfa_index")
            return view(request, *args, **kwargs)

        guarded.roles = roles  # type: ignore[attr-defined]
        return cast(View, guarded)

    return decorate


def public(view: View) -> View:
    """Mark a view that needs no sign-in, or that checks a secret of its own."""
    view.is_public = True  # type: ignore[attr-defined]
    return view


def _detour(request: Request, name: str) -> HttpResponse:
    """Send the browser to a sign-in step, and from there back to the page that it was on."""
    if request.htmx:
        url = redirect_to_login(request.htmx.current_url_abs_path or "/", resolve_url(name)).url
        return HttpResponse(status=401, headers={"HX-Redirect": url})
    if request.headers.get("Accept") == "text/event-stream":
        return HttpResponse(status=401)
    # What a form posted to may not answer a GET.
    return redirect_to_login(
        request.get_full_path() if request.method == "GET" else "/", resolve_url(name)
    )
