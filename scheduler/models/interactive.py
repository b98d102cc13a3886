"""The clocks of interactive jobs."""

from django.db import models


class InteractiveRun(models.Model):
    """The open run of an interactive job, from its start. A table of its own costs other runs nothing."""

    run = models.OneToOneField("Run", models.CASCADE, primary_key=True, related_name="interactive")
    seconds = models.FloatField(help_text="Its time limit, from its start.")
    used_at = models.FloatField()
    warned_of_time = models.BooleanField(default=False)
    warned_of_idling_at = models.FloatField(null=True, blank=True)
    end_reason = models.TextField(blank=True, help_text="Set once it has been told to end.")

    def __str__(self) -> str:
        return f"the limits of run {self.run_id}"
