from django.db import models


class Issue(models.Model):
    key = models.SlugField(max_length=20, unique=True, help_text="Such as PROJ-1.")
    title = models.CharField(max_length=200)
    is_open = models.BooleanField("open", default=True)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"{self.key}: {self.title}"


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
