"""The one row of facts about the pool as a whole."""

from __future__ import annotations

from django.db import models

from scheduler.db import by_id


class PoolState(models.Model):
    last_cluster = models.PositiveBigIntegerField(default=0)
    significant = models.JSONField(default=list, help_text="Job attributes that machines refer to.")
    listening_at = models.FloatField(default=0, help_text="When a server was last able to hear agents.")
    accounted_at = models.FloatField(default=0, help_text="Usage is charged to submitters up to here.")
    last_pruned_event = models.BigIntegerField(
        default=0, help_text="The highest id of an event that has been pruned."
    )
    identity = models.CharField(
        max_length=32, blank=True, help_text="The pool's id, which its spool, agents and launches also hold."
    )
    standby_reason = models.TextField(blank=True, help_text="Why this is a copy, until an admin takes over.")

    class Meta:
        constraints = [models.CheckConstraint(condition=models.Q(id=1), name="one_pool_state")]

    def __str__(self) -> str:
        return "the pool"

    @classmethod
    def load(cls) -> PoolState:
        return by_id(cls, [1]).get(1) or cls.objects.get_or_create(id=1)[0]
