"""Template tags for a job, and for why it waits."""

from __future__ import annotations

from typing import Any

from django import template
from django.urls import reverse
from django.utils.safestring import SafeString

from console.common.tags import badge
from scheduler.accounts import access
from scheduler.execution import apps
from scheduler.jobs import counts
from scheduler.models import Job, User
from scheduler.negotiation import why
from scheduler.negotiation.planner.plan import Cause
from scheduler.negotiation.why import words
from scheduler.operations import entry
from scheduler.policy import interactive
from scheduler.remote import sources

register = template.Library()

# For some causes, the model in which an admin can lift the obstacle, and the words of the link to it
_ADMIN_LINKS = {
    (Cause.LIMIT, Cause.OVER_LIMIT): ("concurrencylimit", "Change the limit"),
    (Cause.QUOTA, Cause.OVER_QUOTA): ("accountinggroup", "Change the quota"),
    (Cause.CEILING, Cause.OVER_CEILING): ("userpriority", "Change the ceiling"),
}


@register.inclusion_tag("jobs/_why_waiting.html", takes_context=True)
def why_waiting(context: template.Context, job: Job) -> dict[str, Any]:
    """The card that says why a job waits. Empty unless the job is idle and the user controls it."""
    user = context["request"].user
    if counts.state_of(job) != "idle" or not access.controls(user, job.owner_id):
        return {}
    source = sources.of_job(job)
    explanation = source.explain(user, job)
    alike = why.count_similar(job) if explanation.fix and explanation.fix.attributes else 0
    settings = [
        (reverse(f"admin:scheduler_{model}_changelist", query={"q": explanation.subject}), label)
        for causes, (model, label) in _ADMIN_LINKS.items()
        if user.is_superuser and source.has_negotiator and explanation.cause in causes
    ]
    return {"job": job, "why": explanation, "alike": alike, "settings": settings}


@register.inclusion_tag("jobs/_time_left.html")
def time_left(job: Job) -> dict[str, Any]:
    """A running interactive job's time left, any warning, and its buttons. Empty for any other job."""
    return {"job": job, "left": interactive.time_left(job)}


@register.filter
def takes_terminal_of(job: Job, user: User) -> bool:
    return job.run_id is not None and entry.refusal(user, job, entry.Kind.TERMINAL) is None


@register.filter
def has_app_for(job: Job, user: User) -> bool:
    return apps.endpoint(job) is not None and entry.refusal(user, job, entry.Kind.APP) is None


@register.filter
def amount_of(number: float, resource: str) -> str:
    return words.amount(resource, number)


register.filter(words.amounts)


@register.filter
def listed(names: list[str]) -> str:
    return words.listed(names)


@register.simple_tag
def job_badge(job: Job) -> SafeString:
    return badge(counts.state_of(job))
