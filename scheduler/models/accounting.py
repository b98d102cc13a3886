"""Who is charged for what, and how much each may use."""

from django.db import models


class AccountingGroup(models.Model):
    name = models.CharField(max_length=200, unique=True)
    parent = models.ForeignKey("self", models.PROTECT, null=True, blank=True, related_name="children")

    def __str__(self) -> str:
        return self.name
