"""What the pool looked like, for its charts."""

from django.db import models


class Sample(models.Model):
    """The mean of the `looks` that were taken in `step` seconds from `at`."""

    step = models.PositiveIntegerField()
    at = models.BigIntegerField()
    looks = models.PositiveIntegerField(default=0)
    idle = models.FloatField(default=0)
    running = models.FloatField(default=0)
    held = models.FloatField(default=0)
    cores = models.FloatField(default=0)
    cores_used = models.FloatField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["step", "at"], name="one_sample_a_step")]

    def __str__(self) -> str:
        return f"{self.step} s from {self.at}"
