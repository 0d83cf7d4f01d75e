import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Issue",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.SlugField(help_text="Such as PROJ-1.", max_length=20, unique=True)),
                ("title", models.CharField(max_length=200)),
                ("is_open", models.BooleanField(default=True, verbose_name="open")),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Comment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("body", models.TextField()),
                (
                    "author",
                    models.TextField(editable=False, help_text="The human: the token's sub."),
                ),
                (
                    "agent",
                    models.TextField(
                        blank=True, editable=False, help_text="Who wrote it for them."
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "issue",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="comments",
                        to="tracker.issue",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
    ]
