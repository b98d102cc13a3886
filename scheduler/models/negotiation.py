"""What the negotiator remembers from one cycle to the next."""

from __future__ import annotations

from django.db import models

from caraway.language.submitters import SubmitterName
from scheduler.models.runs import Run


class Submitter(models.Model):
    """The past usage of one name that jobs are charged to. What an admin sets is in UserPriority."""

    group = models.TextField(blank=True)
    user = models.TextField()
    real_priority = models.FloatField(help_text="As it was at `accounted_at`. It has decayed since.")
    accounted_at = models.FloatField()
    weighted_seconds = models.FloatField(default=0, help_text="Its total usage, in seconds of slot weight.")
    first_used_at = models.FloatField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "group"], name="submitter_is_kept_once")]

    def __str__(self) -> str:
        return str(self.name)

    @property
    def name(self) -> SubmitterName:
        return SubmitterName(self.group, self.user)


class Reservation(models.Model):
    """Resources of a slot that are kept, as they come free, for a number of an auto-cluster's jobs."""

    slot = models.ForeignKey("Slot", models.CASCADE, related_name="reservations")
    auto_cluster = models.ForeignKey("AutoCluster", models.CASCADE, related_name="reservations")
    jobs = models.PositiveIntegerField()
    preempting = models.BooleanField(help_text="Runs are evicted to make the room.")

    def __str__(self) -> str:
        return f"slot {self.slot_id} for auto-cluster {self.auto_cluster_id}"


class DrainQuerySet(models.QuerySet["Drain"]):
    def under_way(self) -> DrainQuerySet:
        """The drains that a cycle may have to act on: the machine has runs, or is to resume."""
        busy = Run.objects.open().filter(machine=models.OuterRef("machine"))
        return self.filter(models.Q(resume=True) | models.Exists(busy))


class Drain(models.Model):
    """Why a machine takes no jobs, and what becomes of those that it has."""

    class Pace(models.TextChoices):
        PEACEFUL = "peaceful", "Let its jobs finish"
        GRACEFUL = "graceful", "Evict each job when its retirement time is over"
        QUICK = "quick", "Evict its jobs now, with their soft signal"
        FAST = "fast", "Kill its jobs now"

    machine = models.OneToOneField("Machine", models.CASCADE, related_name="drain")
    pace = models.CharField(max_length=10, choices=Pace)
    resume = models.BooleanField(default=False, help_text="It takes jobs again once it is empty.")
    reason = models.TextField(blank=True)
    actor = models.TextField()
    at = models.FloatField()

    objects = DrainQuerySet.as_manager()

    def __str__(self) -> str:
        return f"{self.pace} drain by {self.actor}"

    @property
    def eviction_reason(self) -> str:
        verb = "turned off" if self.machine.mode == self.machine.Mode.OFF else "drained"
        return f"{self.actor} {verb} {self.machine.name}" + (f": {self.reason}" if self.reason else ".")


class NegotiationCycle(models.Model):
    """A cycle whose outcome differed from the one before. Only the latest are kept."""

    started_at = models.FloatField()
    seconds = models.FloatField()
    matches = models.PositiveIntegerField()
    evictions = models.PositiveIntegerField()
    refusals = models.JSONField(help_text="The number of jobs left waiting, for each cause.")
    shares = models.JSONField(help_text="Each group's quota, allotted, used and demand.")

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"cycle {self.id}"
