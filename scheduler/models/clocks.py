"""What the pool knows of its servers' clocks. See scheduler/clock_steps.py."""

from django.db import models


class HostClock(models.Model):
    """One server host's time of day, from the host's boot to its shutdown."""

    boot_id = models.TextField(unique=True)
    offset = models.FloatField(help_text="Its time of day less its steady time, as last seen.")
    first_offset = models.FloatField(help_text="The same, as it would have been before any ClockStep.")

    def __str__(self) -> str:
        return f"the clock of boot {self.boot_id}"


class ClockStep(models.Model):
    """The time of day was set, and the pool's unfinished records were moved with it."""

    at = models.FloatField(help_text="By the clock as it was set.")
    seconds = models.FloatField(help_text="Negative if it was set back.")

    def __str__(self) -> str:
        return f"a step of {self.seconds:+.0f} s"
