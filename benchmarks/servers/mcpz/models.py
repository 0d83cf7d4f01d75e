"""The least that a live policy and an audit table need: no join, and one index on each."""

from django.db import models


class Policy(models.Model):
    name = models.CharField(max_length=64, unique=True)
    scopes = models.TextField()
    enabled = models.BooleanField(default=True)

    def __str__(self) -> str:
        return self.name


class Event(models.Model):
    event = models.TextField()
    at = models.DateTimeField(db_index=True)
    tool = models.TextField()
    decision = models.TextField()
    sub = models.TextField()
    act = models.TextField()
    depth = models.IntegerField()
    task_id = models.TextField()
    jti = models.TextField()

    def __str__(self) -> str:
        return f"{self.decision} {self.tool}"
