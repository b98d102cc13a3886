"""Usage over time. It outlives the runs that it is summed from: see scheduler/accounts/usage.py."""

from __future__ import annotations

from django.db import models

PERIOD = 900
"""Seconds. A day in any time zone starts on a quarter of an hour."""


class UsagePeriod(models.Model):
    starts_at = models.FloatField()
    user = models.TextField()
    group = models.TextField(blank=True)
    core_seconds = models.FloatField(default=0)
    counted_at = models.FloatField(db_index=True, help_text="Runs had been summed up to this moment.")
    real_priority = models.FloatField(
        null=True, blank=True, help_text="The submitter's real priority at that moment."
    )

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["starts_at", "group", "user"], name="usage_is_counted_once")
        ]

    def __str__(self) -> str:
        return f"usage of {self.user}"
