from typing import Any

from django.conf import settings
from django.db import models


class Issue(models.Model):
    key = models.SlugField(max_length=20, unique=True, help_text="Such as PROJ-1.")
    title = models.CharField(max_length=200)
    is_open = models.BooleanField("open", default=True)
    # Not SET_NULL, which would share a deleted user's issues with everyone.
    owner = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        on_delete=models.CASCADE,
        null=True,
        blank=True,
        help_text="With none, the issue is shared with everyone.",
    )

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"{self.key}: {self.title}"

    @classmethod
    def visible_to(cls, user: Any) -> "models.QuerySet[Issue]":
        """The user's own issues and the shared ones. Every view and tool starts from here."""
        return cls.objects.filter(models.Q(owner=None) | models.Q(owner=user.pk if user else None))


class Comment(models.Model):
    issue = models.ForeignKey(Issue, on_delete=models.CASCADE, related_name="comments")
    body = models.TextField()
    # The control plane sets no bound on the length of either name.
    author = models.TextField(editable=False, help_text="The human: the token's sub.")
    agent = models.TextField(editable=False, blank=True, help_text="Who wrote it for them.")
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"Comment {self.pk}"
