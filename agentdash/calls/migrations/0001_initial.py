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
            name="Call",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid_utils.compat.uuid7, primary_key=True, serialize=False
                    ),
                ),
                ("conversation_id", models.UUIDField(db_index=True)),
                ("run_id", models.UUIDField()),
                ("step", models.IntegerField()),
                ("position", models.IntegerField()),
                ("tool_use_id", models.TextField()),
                ("agent", models.TextField()),
                ("tool", models.TextField()),
                ("requester_id", models.BigIntegerField()),
                ("requester_name", models.TextField()),
                ("on_behalf_of_id", models.BigIntegerField(null=True)),
                ("on_behalf_of_name", models.TextField(default="")),
                ("created_at", models.DateTimeField()),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("pending", "Awaiting approval"),
                            ("ready", "Queued"),
                            ("running", "Running"),
                            ("unknown", "Outcome unknown"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("invalid", "Invalid"),
                            ("denied", "Denied"),
                            ("rejected", "Rejected"),
                            ("expired", "Expired"),
                            ("withdrawn", "Withdrawn"),
                        ],
                        default="",
                        max_length=16,
                    ),
                ),
                (
                    "gated",
                    models.BooleanField(
                        default=False, help_text="It needs, or once needed, a person."
                    ),
                ),
                ("risk", models.CharField(max_length=16)),
                ("repeatable", models.BooleanField(default=False)),
                ("edited", models.BooleanField(default=False)),
                (
                    "approver_groups",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                ("expires_at", models.DateTimeField(null=True)),
                ("idempotency_key", models.TextField(default="")),
                (
                    "arguments_hash",
                    models.TextField(default="", help_text="Finds identical calls. Erasable."),
                ),
                (
                    "counted_at",
                    models.DateTimeField(help_text="Where it stands in the rules' windows."),
                ),
                ("attempts", models.IntegerField(default=0)),
                ("started_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                ("cut_chars", models.BigIntegerField(default=0)),
                ("report_is_error", models.BooleanField(default=False)),
                ("resolved_by_id", models.BigIntegerField(null=True)),
                ("resolved_by_name", models.TextField(default="")),
                ("late_outcome", models.CharField(default="", max_length=16)),
                (
                    "late_result",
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
                    "report",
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
                    "resolution_note",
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
                    "result",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="audit.content",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Revision",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid_utils.compat.uuid7, primary_key=True, serialize=False
                    ),
                ),
                ("number", models.IntegerField()),
                (
                    "cause",
                    models.CharField(
                        choices=[
                            ("requested", "Asked for by the model"),
                            ("edited", "Edited by the requester"),
                            ("adopted", "A suggested change was adopted"),
                            ("definition", "The tool's definition changed"),
                            ("rules", "The rules changed"),
                            ("facts", "The facts changed"),
                            ("approver", "Someone who decided no longer has the right to"),
                        ],
                        max_length=16,
                    ),
                ),
                ("author_id", models.BigIntegerField(null=True)),
                ("author_name", models.TextField(default="")),
                (
                    "definition",
                    models.TextField(
                        help_text="The tool's fingerprint; empty if there is no tool."
                    ),
                ),
                (
                    "sensitive",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                ("requirements", models.JSONField()),
                ("digest", models.CharField(max_length=64)),
                ("created_at", models.DateTimeField()),
                (
                    "arguments",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="audit.content",
                    ),
                ),
                (
                    "call",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="revisions",
                        to="calls.call",
                    ),
                ),
                (
                    "preview",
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
                    "reason",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="audit.content",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Note",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid_utils.compat.uuid7, primary_key=True, serialize=False
                    ),
                ),
                ("author_id", models.BigIntegerField()),
                ("author_name", models.TextField()),
                ("created_at", models.DateTimeField()),
                (
                    "call",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="notes",
                        to="calls.call",
                    ),
                ),
                (
                    "suggestion",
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
                    "text",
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
                    "revision",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="calls.revision",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Decision",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid_utils.compat.uuid7, primary_key=True, serialize=False
                    ),
                ),
                ("user_id", models.BigIntegerField()),
                ("user_name", models.TextField()),
                (
                    "groups",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                (
                    "verdict",
                    models.CharField(
                        choices=[
                            ("approve", "Approved"),
                            ("confirm", "Confirmed"),
                            ("reject", "Rejected"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "flagged",
                    models.BooleanField(
                        help_text="The requester created or promoted this account."
                    ),
                ),
                ("created_at", models.DateTimeField(db_index=True)),
                (
                    "call",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="decisions",
                        to="calls.call",
                    ),
                ),
                (
                    "reason",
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
                    "revision",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="decisions",
                        to="calls.revision",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="call",
            name="revision",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="calls.revision",
            ),
        ),
        migrations.CreateModel(
            name="Pause",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "scope",
                    models.CharField(
                        choices=[
                            ("everything", "Everything"),
                            ("agent", "Agent"),
                            ("tool", "Tool"),
                        ],
                        max_length=16,
                    ),
                ),
                ("name", models.TextField(default="")),
                ("author_name", models.TextField(default="")),
                ("created_at", models.DateTimeField()),
                (
                    "reason",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="audit.content",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("scope", "name"), name="one_pause_each")
                ],
            },
        ),
        migrations.AddConstraint(
            model_name="revision",
            constraint=models.UniqueConstraint(fields=("call", "number"), name="revision_number"),
        ),
        migrations.AddIndex(
            model_name="decision",
            index=models.Index(fields=["user_id", "call"], name="decision_user"),
        ),
        migrations.AddConstraint(
            model_name="decision",
            constraint=models.UniqueConstraint(
                fields=("revision", "user_id"), name="one_decision_each"
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("state__in", ["pending", "ready", "running", "unknown"])),
                fields=["expires_at"],
                name="call_open",
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(fields=["tool", "counted_at"], name="call_window"),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("arguments_hash", ""), _negated=True),
                fields=["arguments_hash", "state", "id"],
                name="call_identical",
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("gated", True)), fields=["id"], name="call_gated"
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("gated", True)), fields=["tool", "id"], name="gated_tool"
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("gated", True)), fields=["state", "id"], name="gated_state"
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("gated", True)),
                fields=["requester_name", "id"],
                name="gated_requester_name",
            ),
        ),
        migrations.AddConstraint(
            model_name="call",
            constraint=models.UniqueConstraint(
                fields=("run_id", "step", "position"), name="call_place"
            ),
        ),
        migrations.AddConstraint(
            model_name="call",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("risk", "irreversible"), _negated=True),
                    ("attempts__lte", 1),
                    _connector="OR",
                ),
                name="irreversible_call_starts_once",
            ),
        ),
    ]
