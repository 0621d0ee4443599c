"""The versions of the configuration that have been active, and what MCP servers last offered."""

import pgtrigger
from django.db import models


class ConfigVersion(models.Model):
    """The row with the highest id is the active version."""

    digest = models.CharField(max_length=64)
    description = models.JSONField()
    activated_at = models.DateTimeField()

    class Meta:
        triggers = [
            pgtrigger.Protect(name="append_only", operation=pgtrigger.Update | pgtrigger.Delete)
        ]


class SeenTool(models.Model):
    """An MCP tool as its server last described it, so that all workers log a change only once."""

    name = models.CharField(max_length=64, unique=True)
    server = models.CharField(max_length=64)
    sha256 = models.CharField(max_length=64, blank=True)
