"""People and what they may do."""

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils.translation import gettext_lazy as _


class Role(models.TextChoices):
    """None implies another."""

    OPERATOR = "operator", _("Operator")
    APPROVER = "approver", _("Approver")
    AUDITOR = "auditor", _("Auditor")
    ADMIN = "admin", _("Admin")


class User(AbstractBaseUser):
    username = models.CharField(max_length=150, unique=True)
    email = models.EmailField(blank=True)
    is_active = models.BooleanField(default=True)
    roles = ArrayField(models.CharField(max_length=16, choices=Role), default=list)
    groups = ArrayField(models.CharField(max_length=150), default=list)
    # Who created or promoted this account: its approvals of their calls are flagged.
    sponsor_ids = ArrayField(models.BigIntegerField(), default=list)

    objects: BaseUserManager["User"] = BaseUserManager()

    USERNAME_FIELD = "username"
    EMAIL_FIELD = "email"

    def has_role(self, role: Role) -> bool:
        return self.is_active and role in self.roles
