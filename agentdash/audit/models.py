"""The log's rows: events, and the content that they commit to."""

import hashlib

from django.db import models
from uuid_utils.compat import uuid7

from agentdash.audit.catalogue import EventType


class Content(models.Model):
    """One piece of text, stored once for the chat and the audit. Erasure nulls text and salt."""

    id = models.UUIDField(primary_key=True, default=uuid7)
    conversation_id = models.UUIDField(null=True, db_index=True)
    salt = models.CharField(max_length=32, null=True)  # noqa: DJ001
    text = models.TextField(null=True)  # noqa: DJ001

    @property
    def commitment(self) -> str:
        assert self.salt is not None and self.text is not None
        return hashlib.sha256(bytes.fromhex(self.salt) + self.text.encode()).hexdigest()


class Event(models.Model):
    """One line of the log. `body` is what is hashed; the other columns only index it."""

    at = models.DateTimeField()
    type = models.CharField(max_length=40, choices=EventType)
    conversation_id = models.UUIDField(null=True)
    call_id = models.UUIDField(null=True)
    body = models.TextField()


def content_field(*, null: bool = False) -> models.ForeignKey:
    """A column that points at content. Content is never deleted, so it needs no constraint."""
    return models.ForeignKey(
        Content, models.DO_NOTHING, null=null, related_name="+", db_index=False, db_constraint=False
    )
