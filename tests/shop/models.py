from django.conf import settings
from django.db import models


def label_names():
    return [(label.name, label.name) for label in Label.objects.all()] if Label.is_ready else []


class Label(models.Model):
    is_ready = False
    name = models.SlugField(unique=True)

    def __str__(self):
        return self.name


class Order(models.Model):
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE)
    shop = models.IntegerField(default=1)
    title = models.CharField(max_length=20, help_text="What it is.")
    state = models.CharField(max_length=9, choices={"new": "New", "paid": "Paid"}, default="new")
    theme = models.CharField(max_length=50, choices=label_names, blank=True)
    price = models.DecimalField(max_digits=6, decimal_places=2, default=0)
    due = models.DateField(null=True, blank=True)
    urgent = models.BooleanField(default=False)
    labels = models.ManyToManyField(Label, blank=True)

    class Meta:
        ordering = ["pk"]

    def __str__(self):
        return self.title
