"""Telling a user that an interactive job is about to be ended."""

from __future__ import annotations

from django.conf import settings

from scheduler.config import knobs
from scheduler.models import Job, Watch
from scheduler.notifications import summary, triggers
from scheduler.submit.subscriptions import address_of


def notify_of_warning(job: Job, warning: str) -> None:
    """The owner may be away from the job, so mail goes to them whether or not the job asks for any."""
    content = summary.Summary(
        type="job.ending_soon",
        text=summary.one_line(warning),
        url=f"{settings.PUBLIC_URL}/jobs/{job.label}/" if settings.PUBLIC_URL else None,
    )
    asked_for = Watch.objects.filter(submission=job.submission_id).values_list("mail_to", flat=True).first()
    own = address_of(job.owner, knobs()) if settings.SENDS_MAIL else ""
    triggers.create(job.owner, content, asked_for or ([own] if own else []))
