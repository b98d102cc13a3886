"""The launches of grid jobs, and the keyrings that hold their credentials."""

from __future__ import annotations

from django.db import models
from django.db.models import Q

from scheduler.models.accounts import User


class Keyring(models.Model):
    """Secrets, encrypted: those that came with one cluster, or those saved in an account under a name."""

    owner = models.ForeignKey(User, models.CASCADE, related_name="+")
    name = models.CharField(max_length=300, blank=True)
    cluster = models.OneToOneField("Cluster", models.CASCADE, null=True, blank=True, related_name="+")
    sealed = models.TextField(editable=False)
    saved_at = models.FloatField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["owner", "name"], condition=Q(cluster=None), name="keyring_name_is_used_once"
            )
        ]

    def __str__(self) -> str:
        return self.name or f"the keys of cluster {self.cluster_id}"


class LaunchQuerySet(models.QuerySet["Launch"]):
    def open(self) -> LaunchQuerySet:
        return self.filter(ended_at=None)


class Launch(models.Model):
    """One attempt at a grid job, as a Run is at any other.

    It is stored before the first remote call, and ends once nothing of it is left at the resource.
    """

    class Phase(models.TextChoices):
        """The job's last known state at its resource."""

        NEW = "new"
        WAITING = "waiting"
        RUNNING = "running"
        HELD = "held"
        EXITED = "exited"  # it ended by itself, and its job is held or has yet to take the result

    job = models.ForeignKey("Job", models.CASCADE, related_name="launches")
    owner = models.ForeignKey(User, models.PROTECT, related_name="+")
    resource = models.TextField()
    key_files = models.TextField(blank=True, help_text="The paths of its keys, as the job named them.")
    token = models.CharField(
        max_length=64,
        unique=True,
        help_text="Sent with the job, so that it can be found again after a crash.",
    )
    remote_id = models.TextField(blank=True)
    phase = models.CharField(max_length=8, choices=Phase, default=Phase.NEW)
    closing = models.BooleanField(
        default=False, help_text="Its job no longer needs it, so it is being cleaned up."
    )
    agent_request_id = models.BigIntegerField(
        null=True, blank=True, help_text="The request that moves its files."
    )

    created_at = models.FloatField()
    tried_at = models.FloatField(
        null=True, blank=True, help_text="When the last call that may have created it was made."
    )
    ended_at = models.FloatField(null=True, blank=True)
    # When it is next polled
    look_at = models.FloatField(default=0)
    job_state = models.PositiveSmallIntegerField(
        help_text="Its job's state at the last poll. A change makes a poll due."
    )
    failures = models.PositiveIntegerField(default=0, help_text="Consecutive failed calls.")
    trouble = models.TextField(blank=True, help_text="The error of the latest failed call.")
    unreachable_since = models.FloatField(
        null=True, blank=True, help_text="Since when its resource has failed or refused calls."
    )
    missing_since = models.FloatField(
        null=True, blank=True, help_text="Since when its resource has not listed it."
    )

    objects = LaunchQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "launches"
        constraints = [
            models.UniqueConstraint(fields=["job"], condition=Q(ended_at=None), name="one_open_launch_a_job")
        ]

    def __str__(self) -> str:
        return self.remote_id or self.token
