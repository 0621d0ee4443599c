"""allauth's and Django's forms, in our words."""

from datetime import timedelta
from typing import Any

from allauth.account.forms import ChangePasswordForm, LoginForm
from allauth.mfa.base.forms import AuthenticateForm, ReauthenticateForm
from allauth.mfa.totp.forms import ActivateTOTPForm
from allauth.mfa.webauthn.forms import AddWebAuthnForm
from django.conf import settings
from django.contrib.auth.forms import SetPasswordForm
from django.forms import Form
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext_lazy as _

PASSWORD_HELP = _("At least 12 characters. A few unrelated words work well.")


def fix_session_end(request: HttpRequest) -> None:
    """An age would start again whenever the session is written to."""
    request.session.set_expiry(timedelta(seconds=settings.SESSION_COOKIE_AGE))


class Reworded(Form):
    wording: dict[str, tuple[Any, Any]] = {}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name, (label, help_text) in self.wording.items():
            field = self.fields[name]
            field.label, field.help_text = label, help_text
            field.widget.attrs.pop("placeholder", None)
        self.fields[next(iter(self.wording))].widget.attrs["autofocus"] = True


class SignInForm(Reworded, LoginForm):
    wording = {"login": (_("Username"), ""), "password": (_("Password"), "")}

    def login(self, request: HttpRequest, redirect_url: str | None = None) -> HttpResponse:
        response = super().login(request, redirect_url)
        fix_session_end(request)
        return response


class FirstPasswordForm(Reworded, SetPasswordForm):
    wording = {
        "new_password1": (_("New password"), PASSWORD_HELP),
        "new_password2": (_("New password again"), ""),
    }

    def validate_password_for_user(self, user: Any, password_field_name: str = "") -> None:
        """Django would blame the repetition for a weak password."""
        super().validate_password_for_user(user, "new_password1")


class NewPasswordForm(Reworded, ChangePasswordForm):
    wording = {
        "oldpassword": (_("Current password"), ""),
        "password1": (_("New password"), PASSWORD_HELP),
        "password2": (_("New password again"), ""),
    }


class PasskeyForm(Reworded, AddWebAuthnForm):
    wording = {
        "name": (_("What to call it"), ""),
        "passwordless": (_("Let it sign me in without my password"), ""),
    }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial.update(name=_("Passkey"), passwordless=True)


class CodeForm(Reworded):
    wording = {"code": (_("Code"), "")}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["code"].widget.attrs["inputmode"] = "numeric"

    def clean_code(self) -> str:
        """Apps show a code as 123 456."""
        self.cleaned_data["code"] = "".join(self.cleaned_data["code"].split())
        return super().clean_code()  # type: ignore[misc]


class SignInCodeForm(CodeForm, AuthenticateForm):
    pass


class ConfirmCodeForm(CodeForm, ReauthenticateForm):
    pass


class FirstCodeForm(CodeForm, ActivateTOTPForm):
    pass
