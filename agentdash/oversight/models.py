"""What is derived from calls and runs so that they can be searched and counted.

All of it can be built again from the rows. The migration adds the word indexes.
"""

from django.contrib.postgres.fields import ArrayField
from django.db import models


class Searchable(models.Model):
    """A call or a run, under its own id. Entries are numbered from 0 in the order of the log."""

    number = models.BigIntegerField(unique=True)
    at = models.DateTimeField()
    id = models.UUIDField(primary_key=True)
    terms = ArrayField(models.BigIntegerField(), help_text="Hashes of its words and labels.")

    class Meta:
        abstract = True


class Classified(models.Model):
    tool = models.TextField()
    agent = models.TextField()
    risk = models.TextField()
    state = models.TextField()

    class Meta:
        abstract = True


class CallEntry(Searchable, Classified):
    """It also remembers how its call was last counted."""

    requester_id = models.BigIntegerField()
    microseconds = models.BigIntegerField(null=True, help_text="How long the tool took.")


class RunEntry(Searchable):
    conversation_id = models.UUIDField()


class Tally(Classified):
    """The calls of one kind that were requested in the `span` seconds from `start`."""

    # Midnight falls on a quarter of an hour in every time zone.
    SPANS = (86_400, 3_600, 900)
    EVERYONE = 0

    pk = models.CompositePrimaryKey(
        "requester_id", "span", "start", "tool", "agent", "risk", "state"
    )
    requester_id = models.BigIntegerField(help_text="One person's calls are counted by day only.")
    span = models.IntegerField()
    start = models.BigIntegerField(help_text="Seconds since 1970.")
    calls = models.BigIntegerField()
    timed = models.BigIntegerField()
    microseconds = models.BigIntegerField()
    slowest = models.BigIntegerField()
    # Every entry that it counts has a number between these.
    lowest = models.BigIntegerField()
    highest = models.BigIntegerField()


class DecisionTally(models.Model):
    """One approver's decisions on one tool on one UTC day. Each `within_` includes the last."""

    day = models.DateField()
    tool = models.TextField()
    user_id = models.BigIntegerField()
    user_name = models.TextField()
    approved = models.IntegerField()
    rejected = models.IntegerField()
    flagged = models.IntegerField()
    seconds = models.FloatField()
    within_10_seconds = models.IntegerField()
    within_minute = models.IntegerField()
    within_10_minutes = models.IntegerField()
    within_hour = models.IntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["day", "tool", "user_id"], name="one_decision_tally")
        ]
