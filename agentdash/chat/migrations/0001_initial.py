from decimal import Decimal

import django.contrib.postgres.fields
import django.db.models.deletion
import uuid_utils.compat
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("audit", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Prompt",
            fields=[
                ("digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("text", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Worker",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("name", models.TextField()),
                ("config_digest", models.TextField()),
                (
                    "claims",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.UUIDField(), default=list, size=None
                    ),
                ),
                ("seen_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Conversation",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid_utils.compat.uuid7, primary_key=True, serialize=False
                    ),
                ),
                ("owner_id", models.BigIntegerField()),
                ("owner_name", models.TextField()),
                ("agent", models.TextField()),
                ("title", models.TextField()),
                ("created_at", models.DateTimeField()),
                ("active_at", models.DateTimeField()),
                ("seen_at", models.DateTimeField()),
                ("archived", models.BooleanField(default=False)),
                ("erased_at", models.DateTimeField(null=True)),
                ("first_sent_run", models.IntegerField(default=1)),
                ("thinking_after_run", models.IntegerField(default=0)),
                ("thinking_after_step", models.IntegerField(default=0)),
                (
                    "prompt",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="chat.prompt",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("input_tokens", models.BigIntegerField(default=0)),
                ("output_tokens", models.BigIntegerField(default=0)),
                ("cache_read_tokens", models.BigIntegerField(default=0)),
                ("cache_write_tokens", models.BigIntegerField(default=0)),
                (
                    "priced_usd",
                    models.DecimalField(decimal_places=10, default=Decimal("0"), max_digits=20),
                ),
                ("unpriced_steps", models.IntegerField(default=0)),
                (
                    "id",
                    models.UUIDField(
                        default=uuid_utils.compat.uuid7, primary_key=True, serialize=False
                    ),
                ),
                ("number", models.IntegerField()),
                ("agent", models.TextField()),
                ("requester_id", models.BigIntegerField()),
                ("requester_name", models.TextField()),
                ("on_behalf_of_id", models.BigIntegerField(null=True)),
                ("on_behalf_of_name", models.TextField(default="")),
                (
                    "is_retry",
                    models.BooleanField(default=False, help_text="It adds no message of its own."),
                ),
                ("idempotency_hash", models.TextField(default="")),
                (
                    "request_hash",
                    models.TextField(default="", help_text="Tells a replay from a reused key."),
                ),
                ("created_at", models.DateTimeField()),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("waiting", "Waiting"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("stopped", "Stopped"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "reason",
                    models.CharField(
                        choices=[
                            ("approval", "Waiting for a decision."),
                            ("unknown_outcome", "Waiting for someone to record what a call did."),
                            (
                                "paused",
                                "An admin has paused this. It goes on when the pause is lifted.",
                            ),
                            ("tool_busy", "The tool is busy with other calls."),
                            ("overloaded", "Claude is overloaded."),
                            ("rate_limited", "Claude's rate limit was reached."),
                            ("api_error", "Claude's API had an error."),
                            ("connection", "The connection to Claude broke or could not be made."),
                            (
                                "bad_reply",
                                "Claude's reply could not be used, so none of its calls ran.",
                            ),
                            (
                                "max_tokens",
                                "The reply was cut off at its length limit, so none of its calls ran. Ask for less.",
                            ),
                            ("stale_thinking", "Claude no longer accepts its earlier thinking."),
                            (
                                "context_full",
                                "This is more than the model can read at once. Ask for less in the next message.",
                            ),
                            ("refusal", "Claude declined to answer. Put the request another way."),
                            ("bad_request", "Claude's API refused the request."),
                            (
                                "bad_key",
                                "Claude's API did not accept this server's credentials. An admin must set a valid ANTHROPIC_API_KEY, or the provider's credentials, and restart the workers.",
                            ),
                            (
                                "spend_limit",
                                "The Claude account has reached a spend limit. An admin must raise it or add credit.",
                            ),
                            (
                                "model_unavailable",
                                "The model is retired, misspelt or closed to this organisation. An admin must name another one for this agent in the configuration file.",
                            ),
                            (
                                "max_steps",
                                "The agent used all of its steps for one message. Retry, or write again, to go on.",
                            ),
                            (
                                "run_budget",
                                "This run has spent its budget. Retry to give it another.",
                            ),
                            (
                                "daily_budget",
                                "You have spent today's budget. It renews at midnight UTC, or an admin can raise it.",
                            ),
                            ("worker_lost", "The worker was lost again and again. Tell an admin."),
                            ("internal_error", "agentdash had an error. Its log has the details."),
                            (
                                "restored",
                                "The database was restored from a backup while this run was open.",
                            ),
                        ],
                        default="",
                        max_length=32,
                    ),
                ),
                ("changed_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField(null=True)),
                ("last_step", models.IntegerField(default=0)),
                (
                    "replies",
                    models.IntegerField(default=0, help_text="Steps that count toward max_steps."),
                ),
                (
                    "failures",
                    models.IntegerField(
                        default=0, help_text="Failed requests since the last reply."
                    ),
                ),
                (
                    "recoveries",
                    models.IntegerField(default=0, help_text="Lost workers since the last reply."),
                ),
                (
                    "max_tokens",
                    models.IntegerField(help_text="Raised after a reply was cut.", null=True),
                ),
                (
                    "retry_at",
                    models.DateTimeField(help_text="No worker takes it before this.", null=True),
                ),
                (
                    "wake_at",
                    models.DateTimeField(
                        help_text="When the sweep wakes a worker again.", null=True
                    ),
                ),
                ("claim", models.UUIDField(null=True)),
                ("claimed_at", models.DateTimeField(null=True)),
                (
                    "answer",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="audit.content",
                    ),
                ),
                (
                    "conversation",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="runs",
                        to="chat.conversation",
                    ),
                ),
                (
                    "reference",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="audit.content",
                    ),
                ),
                (
                    "request",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="audit.content",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Spend",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("input_tokens", models.BigIntegerField(default=0)),
                ("output_tokens", models.BigIntegerField(default=0)),
                ("cache_read_tokens", models.BigIntegerField(default=0)),
                ("cache_write_tokens", models.BigIntegerField(default=0)),
                (
                    "priced_usd",
                    models.DecimalField(decimal_places=10, default=Decimal("0"), max_digits=20),
                ),
                ("unpriced_steps", models.IntegerField(default=0)),
                ("day", models.DateField()),
                ("user_id", models.BigIntegerField()),
                ("agent", models.TextField()),
                ("slot", models.SmallIntegerField()),
                ("runs", models.IntegerField(default=0)),
                ("failed_runs", models.IntegerField(default=0)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("day", "user_id", "agent", "slot"), name="spend_slot"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Step",
            fields=[
                ("input_tokens", models.BigIntegerField(default=0)),
                ("output_tokens", models.BigIntegerField(default=0)),
                ("cache_read_tokens", models.BigIntegerField(default=0)),
                ("cache_write_tokens", models.BigIntegerField(default=0)),
                (
                    "priced_usd",
                    models.DecimalField(decimal_places=10, default=Decimal("0"), max_digits=20),
                ),
                ("unpriced_steps", models.IntegerField(default=0)),
                (
                    "id",
                    models.UUIDField(
                        default=uuid_utils.compat.uuid7, primary_key=True, serialize=False
                    ),
                ),
                ("number", models.IntegerField()),
                ("model", models.TextField()),
                ("request_id", models.TextField(default="")),
                ("stop_reason", models.TextField(default="")),
                ("kept", models.BooleanField()),
                (
                    "fault",
                    models.CharField(
                        choices=[
                            ("approval", "Waiting for a decision."),
                            ("unknown_outcome", "Waiting for someone to record what a call did."),
                            (
                                "paused",
                                "An admin has paused this. It goes on when the pause is lifted.",
                            ),
                            ("tool_busy", "The tool is busy with other calls."),
                            ("overloaded", "Claude is overloaded."),
                            ("rate_limited", "Claude's rate limit was reached."),
                            ("api_error", "Claude's API had an error."),
                            ("connection", "The connection to Claude broke or could not be made."),
                            (
                                "bad_reply",
                                "Claude's reply could not be used, so none of its calls ran.",
                            ),
                            (
                                "max_tokens",
                                "The reply was cut off at its length limit, so none of its calls ran. Ask for less.",
                            ),
                            ("stale_thinking", "Claude no longer accepts its earlier thinking."),
                            (
                                "context_full",
                                "This is more than the model can read at once. Ask for less in the next message.",
                            ),
                            ("refusal", "Claude declined to answer. Put the request another way."),
                            ("bad_request", "Claude's API refused the request."),
                            (
                                "bad_key",
                                "Claude's API did not accept this server's credentials. An admin must set a valid ANTHROPIC_API_KEY, or the provider's credentials, and restart the workers.",
                            ),
                            (
                                "spend_limit",
                                "The Claude account has reached a spend limit. An admin must raise it or add credit.",
                            ),
                            (
                                "model_unavailable",
                                "The model is retired, misspelt or closed to this organisation. An admin must name another one for this agent in the configuration file.",
                            ),
                            (
                                "max_steps",
                                "The agent used all of its steps for one message. Retry, or write again, to go on.",
                            ),
                            (
                                "run_budget",
                                "This run has spent its budget. Retry to give it another.",
                            ),
                            (
                                "daily_budget",
                                "You have spent today's budget. It renews at midnight UTC, or an admin can raise it.",
                            ),
                            ("worker_lost", "The worker was lost again and again. Tell an admin."),
                            ("internal_error", "agentdash had an error. Its log has the details."),
                            (
                                "restored",
                                "The database was restored from a backup while this run was open.",
                            ),
                        ],
                        default="",
                        max_length=32,
                    ),
                ),
                ("created_at", models.DateTimeField()),
                (
                    "error",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="audit.content",
                    ),
                ),
                (
                    "reply",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="audit.content",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="steps",
                        to="chat.run",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(
                fields=["owner_id", "archived", "active_at"], name="conversation_list"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("claim__isnull", False)), fields=["claim"], name="run_claimed"
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                fields=("conversation", "number"), name="run_number"
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("ended_at", None)),
                fields=("conversation",),
                name="one_run_at_a_time",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("idempotency_hash", ""), _negated=True),
                fields=("idempotency_hash",),
                name="run_once",
            ),
        ),
        migrations.AddConstraint(
            model_name="step",
            constraint=models.UniqueConstraint(fields=("run", "number"), name="step_number"),
        ),
    ]
