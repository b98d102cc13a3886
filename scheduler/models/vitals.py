"""Heartbeats and timings of the server's processes, kept in the database so that each can report on all."""

from __future__ import annotations

from django.db import models


class ServerProcess(models.Model):
    name = models.TextField(unique=True, help_text="PID@HOST.")
    roles = models.JSONField(help_text="web, beat, or the queues that it works on.")
    version = models.TextField()
    started_at = models.FloatField()
    seen_at = models.FloatField()

    class Meta:
        verbose_name_plural = "server processes"

    def __str__(self) -> str:
        return self.name


class Histogram(models.Model):
    """How long something has taken, over all processes and for all time."""

    name = models.TextField(unique=True)
    buckets = models.JSONField(default=dict, help_text="For each bound in seconds, how many were within it.")
    count = models.PositiveBigIntegerField(default=0)
    seconds = models.FloatField(default=0)
    latest_at = models.FloatField(default=0)
    counted_through = models.BigIntegerField(
        default=0, help_text="For one that is computed from rows: the last id counted."
    )

    def __str__(self) -> str:
        return self.name
