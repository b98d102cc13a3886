"""The pool's configuration."""

from django.db import models


class Setting(models.Model):
    name = models.CharField(max_length=200, unique=True)
    value = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.name
