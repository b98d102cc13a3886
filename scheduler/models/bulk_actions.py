"""Actions on many jobs that are carried out over several requests."""

from django.db import models


class BulkAction(models.Model):
    """How far an action has come. It changes in the same transactions as the jobs."""

    key = models.CharField(max_length=64, unique=True)
    last_job_key = models.BigIntegerField(help_text="This job and all newer ones have been dealt with.")
    matched = models.BigIntegerField()
    changed = models.BigIntegerField()
    skipped = models.JSONField(help_text="How many jobs were left unchanged, by the reason why.")
    updated_at = models.FloatField()

    def __str__(self) -> str:
        return f"{self.changed:,} of {self.matched:,} jobs changed"
