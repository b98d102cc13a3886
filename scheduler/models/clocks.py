"""What the pool knows of its servers' clocks. See scheduler/clock_steps.py."""

from django.db import models


class HostClock(models.Model):
    """The clock of one server host, for one boot."""

    boot_id = models.TextField(unique=True)
    offset = models.FloatField(help_text="Its wall-clock time minus its steady time, as last seen.")
    first_offset = models.FloatField(help_text="That offset as it would have been before any ClockStep.")

    def __str__(self) -> str:
        return f"the clock of boot {self.boot_id}"


class ClockStep(models.Model):
    """A jump of the wall clock. The times in the pool's unfinished records were shifted to match."""

    at = models.FloatField(help_text="When it happened, by the clock after the jump.")
    seconds = models.FloatField(help_text="Negative if it was set back.")

    def __str__(self) -> str:
        return f"a step of {self.seconds:+.0f} s"
