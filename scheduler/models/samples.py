"""What the pool looked like, for its charts."""

from django.db import models
from django.db.models import Q


class Sample(models.Model):
    """The mean of the readings taken in `step` seconds from `at`. `looks` is their number."""

    # None for this pool
    pool = models.ForeignKey(
        "AttachedPool", models.CASCADE, null=True, blank=True, db_index=False, related_name="+"
    )
    step = models.PositiveIntegerField()
    at = models.BigIntegerField()
    looks = models.PositiveIntegerField(default=0)
    idle = models.FloatField(default=0)
    running = models.FloatField(default=0)
    held = models.FloatField(default=0)
    cores = models.FloatField(default=0)
    cores_used = models.FloatField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["step", "at"], condition=Q(pool=None), name="one_sample_a_step"),
            models.UniqueConstraint(fields=["pool", "step", "at"], name="one_sample_a_pool_and_step"),
        ]

    def __str__(self) -> str:
        return f"{self.step} s from {self.at}"
