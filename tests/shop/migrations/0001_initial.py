import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import tests.shop.models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Label",
            fields=[
                (
                    "id",
                    models.AutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.SlugField(unique=True)),
            ],
        ),
        migrations.CreateModel(
            name="Order",
            fields=[
                (
                    "id",
                    models.AutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("shop", models.IntegerField(default=1)),
                ("title", models.CharField(help_text="What it is.", max_length=20)),
                (
                    "state",
                    models.CharField(
                        choices=[("new", "New"), ("paid", "Paid")], default="new", max_length=9
                    ),
                ),
                (
                    "theme",
                    models.CharField(
                        blank=True, choices=tests.shop.models.label_names, max_length=50
                    ),
                ),
                ("price", models.DecimalField(decimal_places=2, default=0, max_digits=6)),
                ("due", models.DateField(blank=True, null=True)),
                ("urgent", models.BooleanField(default=False)),
                ("labels", models.ManyToManyField(blank=True, to="shop.label")),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
    ]
