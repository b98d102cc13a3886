"""Webhooks, the submissions that are watched, and the notifications sent about them."""

from __future__ import annotations

import uuid

from django.db import models
from django.db.models import Q

from scheduler.models.accounts import User
from scheduler.models.submissions import Submission


class Webhook(models.Model):
    owner = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="+")
    url = models.TextField()
    secret = models.TextField(help_text="Signing needs it, so it is not hashed.")

    def __str__(self) -> str:
        return f"the webhook of user {self.owner_id}"


class Watch(models.Model):
    """A submission that someone wants notifications of. It is deleted when that of its end is created."""

    submission = models.OneToOneField(Submission, models.CASCADE, primary_key=True, related_name="+")
    mail_to = models.JSONField(default=list, blank=True)
    mail_success = models.BooleanField(
        default=False, help_text="If false, only holds and failures are mailed."
    )
    alerted = models.BooleanField(
        default=False, help_text="Its one notification of needing attention has been created."
    )
    failing_since = models.FloatField(null=True, blank=True)
    not_before = models.FloatField(
        default=0, help_text="When to check again whether a hold or a failure has lasted."
    )

    class Meta:
        verbose_name_plural = "watches"

    def __str__(self) -> str:
        return f"watch on submission {self.submission_id}"

    @classmethod
    def due(cls, now: float) -> models.QuerySet[Watch]:
        """The watches whose submissions have ended, or have an unreported held or failed job."""
        has_problem = Q(submission__held__gt=0) | Q(submission__failed__gt=0)
        needs_check = has_problem & Q(alerted=False, not_before__lte=now)
        return cls.objects.filter(Q(submission__finished_at__isnull=False) | needs_check)


class Notification(models.Model):
    """One message, to be delivered by mail or by webhook."""

    class Route(models.TextChoices):
        MAIL = "mail"
        WEBHOOK = "webhook"

    WEBHOOK_REMOVED = "The webhook was removed."

    key = models.UUIDField(
        default=uuid.uuid4, help_text="The same in every try, so that a receiver can drop repeats."
    )
    owner = models.ForeignKey(User, models.CASCADE, related_name="+")
    route = models.CharField(max_length=7, choices=Route)
    mail_to = models.JSONField(default=list, blank=True)
    delivered_to = models.JSONField(
        default=list, blank=True, help_text="The recipients that the mail server accepted."
    )
    content = models.JSONField()
    created_at = models.FloatField()
    due_at = models.FloatField(null=True, blank=True, help_text="Null once it is delivered or given up.")
    tries = models.PositiveSmallIntegerField(default=0)
    error = models.TextField(blank=True, help_text="The error of the latest try.")
    delivered_at = models.FloatField(null=True, blank=True)

    class Meta:
        db_table = "scheduler_notice"
        # scheduler/notifications/delivery.py
        indexes = [models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="notice_due")]

    def __str__(self) -> str:
        return str(self.content["text"])

    @property
    def state(self) -> str:
        if self.delivered_at:
            return "delivered"
        if self.delivered_to:
            return "partial"
        return "failed" if self.due_at is None and self.error else "waiting"

    @classmethod
    def due(cls, now: float) -> models.QuerySet[Notification]:
        return cls.objects.filter(due_at__lte=now)
