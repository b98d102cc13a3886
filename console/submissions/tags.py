"""Template tags for a submission."""

from __future__ import annotations

from typing import Any

from django import template

from scheduler.jobs import counts
from scheduler.models import Submission
from scheduler.remote import sources

register = template.Library()


@register.filter
def outcomes(submission: Submission) -> dict[str, int]:
    """Its jobs by state: {% progress submission|outcomes %}."""
    return dict(counts.of_submission(submission))


@register.inclusion_tag("submissions/_why_waiting.html", takes_context=True)
def waiting_summary(context: template.Context, submission: Submission) -> dict[str, Any]:
    return {
        "causes": sources.of_submission(submission).summarise_waiting(context["request"].user, submission)
    }
