from django.db import models


class Ticket(models.Model):
    title = models.TextField()
    body = models.TextField()
    priority = models.IntegerField()

    def __str__(self) -> str:
        return self.title
