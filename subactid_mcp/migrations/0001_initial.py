import uuid

import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import subactid_mcp.policy.validators


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Approval",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("binding", models.CharField(db_index=True, max_length=64)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("pending", "waiting"),
                            ("approved", "approved"),
                            ("declined", "declined"),
                            ("spent", "used"),
                            ("expired", "expired"),
                        ],
                        default="pending",
                        max_length=8,
                    ),
                ),
                ("kind", models.CharField(max_length=16)),
                ("tool", models.CharField(max_length=500)),
                ("sub", models.CharField(max_length=500)),
                ("act", models.CharField(blank=True, max_length=500)),
                ("chain", models.JSONField(default=list)),
                ("task_id", models.CharField(blank=True, max_length=500)),
                ("user_pk", models.CharField(blank=True, max_length=500)),
                ("arguments", models.TextField(blank=True)),
                ("expires_at", models.DateTimeField(db_index=True)),
            ],
            options={
                "verbose_name": "approval",
                "verbose_name_plural": "approvals",
                "default_permissions": ("view", "change"),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Scope",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        help_text="As it appears in a token, such as jira:read.",
                        max_length=200,
                        unique=True,
                        validators=[subactid_mcp.policy.validators.validate_scope_name],
                        verbose_name="name",
                    ),
                ),
                ("description", models.TextField(blank=True, verbose_name="description")),
            ],
            options={
                "verbose_name": "scope",
                "verbose_name_plural": "scopes",
                "ordering": ["name"],
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Seal",
            fields=[
                ("number", models.BigIntegerField(primary_key=True, serialize=False)),
                ("after_id", models.BigIntegerField(null=True)),
                ("last_id", models.BigIntegerField()),
                ("rows", models.PositiveIntegerField()),
                ("digest", models.CharField(max_length=64)),
                ("columns", models.JSONField()),
                ("newest_at", models.DateTimeField(null=True)),
                ("sealed_at", models.DateTimeField()),
                ("pruned_through", models.BigIntegerField()),
                ("previous", models.CharField(blank=True, max_length=64)),
                ("key_id", models.CharField(max_length=16)),
                ("mac", models.CharField(max_length=64)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="AuditEvent",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("event", models.CharField(max_length=32, verbose_name="event")),
                (
                    "at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="time"),
                ),
                ("tool", models.CharField(blank=True, max_length=500, verbose_name="tool")),
                ("route", models.CharField(blank=True, max_length=500, verbose_name="route")),
                ("decision", models.CharField(blank=True, max_length=8, verbose_name="decision")),
                ("reason", models.CharField(blank=True, max_length=32, verbose_name="reason")),
                ("sub", models.CharField(blank=True, max_length=500, verbose_name="human")),
                ("act", models.CharField(blank=True, max_length=500, verbose_name="agent")),
                (
                    "instance",
                    models.CharField(blank=True, max_length=500, verbose_name="agent instance"),
                ),
                (
                    "depth",
                    models.PositiveIntegerField(
                        blank=True, null=True, verbose_name="delegation depth"
                    ),
                ),
                ("task_id", models.CharField(blank=True, max_length=500, verbose_name="task")),
                ("jti", models.CharField(blank=True, max_length=500, verbose_name="token id")),
                ("scopes", models.TextField(blank=True, verbose_name="token scopes")),
                (
                    "chain",
                    models.JSONField(blank=True, default=list, verbose_name="delegation chain"),
                ),
                (
                    "parent_id",
                    models.BigIntegerField(blank=True, null=True, verbose_name="follows event"),
                ),
                ("count", models.PositiveIntegerField(default=1, verbose_name="count")),
                ("detail", models.JSONField(blank=True, default=dict, verbose_name="detail")),
            ],
            options={
                "verbose_name": "audit event",
                "verbose_name_plural": "audit events",
                "abstract": False,
                "default_permissions": ("view",),
                "base_manager_name": "objects",
                "indexes": [
                    models.Index(fields=["at"], name="subactid_mcp_at"),
                    models.Index(fields=["tool", "at"], name="subactid_mcp_tool"),
                    models.Index(fields=["sub", "at"], name="subactid_mcp_sub"),
                    models.Index(fields=["act", "at"], name="subactid_mcp_act"),
                    models.Index(fields=["task_id", "at"], name="subactid_mcp_task"),
                    models.Index(fields=["jti", "at"], name="subactid_mcp_jti"),
                    models.Index(
                        condition=models.Q(("decision", "deny")),
                        fields=["at"],
                        name="subactid_mcp_refused",
                    ),
                    models.Index(
                        condition=models.Q(("reason__gt", "")),
                        fields=["reason", "at"],
                        name="subactid_mcp_reason",
                    ),
                    models.Index(
                        condition=models.Q(("event", "tool.call"), _negated=True),
                        fields=["event", "at"],
                        name="subactid_mcp_event",
                    ),
                    models.Index(
                        condition=models.Q(("parent_id__isnull", False)),
                        fields=["parent_id", "at"],
                        name="subactid_mcp_parent",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Block",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[("agent", "Agent"), ("sub", "Human"), ("task", "Task")],
                        max_length=8,
                        verbose_name="kind",
                    ),
                ),
                (
                    "value",
                    models.CharField(
                        help_text="As the audit log shows it, in full.",
                        max_length=500,
                        verbose_name="id",
                    ),
                ),
                (
                    "note",
                    models.TextField(
                        blank=True,
                        validators=[django.core.validators.ProhibitNullCharactersValidator()],
                        verbose_name="note",
                    ),
                ),
                (
                    "until",
                    models.DateTimeField(
                        blank=True,
                        help_text="With none, it holds until it is deleted.",
                        null=True,
                        verbose_name="until",
                    ),
                ),
            ],
            options={
                "verbose_name": "block",
                "verbose_name_plural": "blocks",
                "ordering": ["kind", "value"],
                "base_manager_name": "objects",
                "constraints": [
                    models.UniqueConstraint(fields=("value", "kind"), name="subactid_mcp_one_block")
                ],
            },
        ),
        migrations.CreateModel(
            name="RateUse",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=64)),
                ("number", models.BigIntegerField()),
                ("at", models.FloatField(db_index=True)),
            ],
            options={
                "default_permissions": (),
                "base_manager_name": "objects",
                "constraints": [
                    models.UniqueConstraint(fields=("key", "number"), name="subactid_mcp_one_use")
                ],
            },
        ),
        migrations.CreateModel(
            name="RequiredScope",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "scope",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, to="subactid_mcp.scope"
                    ),
                ),
            ],
            options={
                "verbose_name": "required scope",
                "verbose_name_plural": "required scopes",
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="ToolPolicy",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[("tool", "Tool"), ("resource", "Resource"), ("prompt", "Prompt")],
                        default="tool",
                        max_length=16,
                        verbose_name="kind",
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        max_length=500,
                        validators=[subactid_mcp.policy.validators.validate_policy_name],
                        verbose_name="name",
                    ),
                ),
                (
                    "high_risk",
                    models.BooleanField(
                        default=False,
                        help_text="Ask the control plane on each call, so that a revoked task stops at once.",
                        verbose_name="high-risk",
                    ),
                ),
                ("enabled", models.BooleanField(default=True, verbose_name="enabled")),
                (
                    "agents",
                    models.TextField(
                        blank=True,
                        help_text="One on each line. With none, any agent that has the scopes may call.",
                        validators=[subactid_mcp.policy.validators.validate_agents],
                        verbose_name="only these agents",
                    ),
                ),
                (
                    "rate",
                    models.CharField(
                        blank=True,
                        help_text="Such as 50/minute, for each human and agent together.",
                        max_length=32,
                        validators=[subactid_mcp.policy.validators.validate_rate],
                        verbose_name="rate limit",
                    ),
                ),
                (
                    "needs_approval",
                    models.BooleanField(
                        default=False,
                        help_text="A person must approve each call.",
                        verbose_name="needs approval",
                    ),
                ),
                (
                    "pinned",
                    models.BooleanField(
                        default=False,
                        help_text="Refuse calls when its description or schema changes, until that is accepted.",
                        verbose_name="pinned",
                    ),
                ),
                ("definition", models.JSONField(blank=True, default=dict, editable=False)),
                ("fingerprint", models.CharField(blank=True, editable=False, max_length=64)),
                (
                    "scopes",
                    models.ManyToManyField(
                        related_name="policies",
                        through="subactid_mcp.RequiredScope",
                        to="subactid_mcp.scope",
                        verbose_name="scopes",
                    ),
                ),
            ],
            options={
                "verbose_name": "tool policy",
                "verbose_name_plural": "tool policies",
                "ordering": ["name", "kind"],
                "base_manager_name": "objects",
            },
        ),
        migrations.AddField(
            model_name="requiredscope",
            name="policy",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, to="subactid_mcp.toolpolicy"
            ),
        ),
        migrations.AddConstraint(
            model_name="toolpolicy",
            constraint=models.UniqueConstraint(
                fields=("kind", "name"), name="subactid_mcp_one_policy"
            ),
        ),
        migrations.AddConstraint(
            model_name="requiredscope",
            constraint=models.UniqueConstraint(
                fields=("policy", "scope"), name="subactid_mcp_scope_once"
            ),
        ),
    ]
