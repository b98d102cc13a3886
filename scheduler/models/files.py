"""What the database knows of the spool, and of the work that agents are asked to do besides runs."""

from __future__ import annotations

from django.db import models
from django.db.models import Q

from scheduler.models.accounts import User


class UploadQuerySet(models.QuerySet["Upload"]):
    def unused(self) -> UploadQuerySet:
        return self.filter(submission=None, template=None)


class Upload(models.Model):
    """A folder of input files in the spool: open to more files until a submission or a template takes it."""

    owner = models.ForeignKey(User, models.CASCADE, related_name="+")
    submission = models.OneToOneField("Submission", models.CASCADE, null=True, blank=True, related_name="+")
    template = models.ForeignKey("SubmitTemplate", models.CASCADE, null=True, blank=True, related_name="+")
    size = models.PositiveBigIntegerField(default=0, help_text="In bytes.")
    created_at = models.FloatField()

    objects = UploadQuerySet.as_manager()

    def __str__(self) -> str:
        return f"upload {self.id}"


class KeptOutputs(models.Model):
    """How much of the spool the outputs of a submission's jobs take."""

    submission = models.OneToOneField("Submission", models.CASCADE, related_name="+")
    size = models.PositiveBigIntegerField(help_text="In bytes.")

    class Meta:
        verbose_name_plural = "kept outputs"

    def __str__(self) -> str:
        return f"outputs of submission {self.submission_id}"


class AgentRequestQuerySet(models.QuerySet["AgentRequest"]):
    def pending(self, machine_id: int) -> AgentRequestQuerySet:
        """The requests that the machine has yet to answer, except those for a run that has ended."""
        return self.filter(machine=machine_id, answer__isnull=True, run__ended_at__isnull=True)


class AgentRequest(models.Model):
    """A protocol.Request to one machine's agent, and in time its protocol.Answer."""

    machine = models.ForeignKey("Machine", models.CASCADE, db_index=False, related_name="+")
    account = models.TextField(blank=True, help_text="The Unix account to act as.")
    request = models.JSONField()
    answer = models.JSONField(null=True, blank=True)
    run = models.ForeignKey(
        "Run",
        models.CASCADE,
        null=True,
        blank=True,
        related_name="+",
        help_text="The run whose files it moves.",
    )
    wakes = models.TextField(blank=True, help_text="The task to wake when the answer arrives.")
    expires_at = models.FloatField(
        null=True, blank=True, help_text="After this, nobody waits for the answer."
    )

    objects = AgentRequestQuerySet.as_manager()

    class Meta:
        db_table = "scheduler_errand"
        indexes = [
            models.Index(fields=["machine", "id"], condition=Q(answer__isnull=True), name="errand_open")
        ]

    def __str__(self) -> str:
        return f"request {self.id}"
