"""Jobs, runs and events in the admin site. They are read-only, apart from the usual job actions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.helpers import ActionForm
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse

from caraway.errors import BadInput
from caraway.language.prose import counted
from console.common.admin.base import RecordAdmin, readable
from console.common.admin.site import admin_of, site
from console.jobs import confirmation
from scheduler.jobs import counts
from scheduler.jobs.selection import parse_id
from scheduler.models import Event, Job, Run, User
from scheduler.models.jobs import PROCS_PER_CLUSTER, job_key, job_label
from scheduler.operations.actions import Action, Request, act_on_keys
from scheduler.policy.rules import MAX_REASON

_DONE = {
    Action.HOLD: "Held",
    Action.RELEASE: "Released",
    Action.REMOVE: "Removed",
    Action.SUSPEND: "Suspended",
    Action.CONTINUE: "Continued",
    Action.VACATE: "Vacated",
}


def _key_range(term: str) -> tuple[int, int] | None:
    """The first and last key of the job or the cluster that a search names."""
    try:
        cluster, proc = parse_id(term)
    except BadInput:
        return None
    if proc is None:
        return job_key(cluster, 0), job_key(cluster, PROCS_PER_CLUSTER - 1)
    return job_key(cluster, proc), job_key(cluster, proc)


def _job_action(action: Action) -> Callable[..., HttpResponse | None]:
    def apply(model_admin: JobActionsAdmin, request: HttpRequest, rows: QuerySet[Any]) -> HttpResponse | None:
        keys = list(model_admin.jobs_of(rows).order_by("id").values_list("id", flat=True))
        if action == Action.REMOVE and keys and "confirmed" not in request.POST:
            title = f"Remove {counted(len(keys), 'job')}?"
            context = {"opts": model_admin.opts, "jobs": confirmation.sign(keys)}
            return site.render(request, "jobs/admin/confirm_removal.html", title, context)
        if signed_keys := request.POST.get("jobs"):
            keys = confirmation.keep_signed(signed_keys, keys)
        outcome = act_on_keys(admin_of(request), Request(action, request.POST.get("reason", "")), keys)
        done = f"{_DONE[action]} {counted(outcome.changed, 'job')}."
        messages.add_message(request, messages.SUCCESS if outcome.changed else messages.WARNING, done)
        for cause, count in outcome.skipped.items():
            messages.warning(request, f"Skipped {count:,}. {cause}")
        return None

    apply.__name__ = action.value
    return admin.action(description=action.capitalize())(apply)


class ReasonForm(ActionForm):
    reason = forms.CharField(label="Reason:", required=False, max_length=MAX_REASON)


class JobActionsAdmin(RecordAdmin):
    """A list whose rows stand for jobs, and which offers hold, release and the other actions on them."""

    action_form = ReasonForm
    actions = [_job_action(action) for action in _DONE]
    list_select_related = ["owner"]

    def jobs_of(self, rows: QuerySet[Any]) -> QuerySet[Job]:
        return rows


@admin.register(Job, site=site)
class JobAdmin(JobActionsAdmin):
    list_display = [
        "job",
        "shown_state",
        "owner",
        "host",
        readable(Job, "queued_at"),
        "exit_code",
        "hold_reason",
    ]
    list_filter = ["state", "in_queue"]
    search_fields = ["id"]
    search_help_text = "A job such as 5.0, a cluster such as 5, or an owner's whole name."

    @admin.display(description="job")
    def job(self, job: Job) -> str:
        return job.label

    @admin.display(description="state", ordering="state")
    def shown_state(self, job: Job) -> str:
        return counts.state_of(job).capitalize()

    def get_queryset(self, request: HttpRequest) -> QuerySet[Job]:
        return Job.objects.published().order_by("-pk")

    def get_search_results(self, request: HttpRequest, queryset: QuerySet[Job], search_term: str) -> Any:
        if not (term := search_term.strip()):
            return queryset, False
        if keys := _key_range(term):
            return queryset.filter(id__range=keys), False
        return queryset.filter(owner=User.objects.filter(username=term).first()), False


class JobRecordAdmin(RecordAdmin):
    """A list of rows that each belong to a job, and are searched for by its id."""

    search_fields = ["job"]
    search_help_text = "A job such as 5.0, or a cluster such as 5."

    @admin.display(description="job")
    def of_job(self, row: Run | Event) -> str | None:
        return None if row.job_id is None else job_label(row.job_id)

    def get_search_results(self, request: HttpRequest, queryset: QuerySet[Any], search_term: str) -> Any:
        if not (term := search_term.strip()):
            return queryset, False
        keys = _key_range(term)
        return queryset.filter(Q(job__id__range=keys)) if keys else queryset.none(), False


@admin.register(Run, site=site)
class RunAdmin(JobRecordAdmin):
    list_display = [
        "id", "of_job", "host", "group", "user", readable(Run, "created_at"), readable(Run, "ended_at"),
        "ending",
    ]  # fmt: skip


@admin.register(Event, site=site)
class EventAdmin(JobRecordAdmin):
    list_display = ["id", readable(Event, "at"), "of_job", "kind", "actor", "reason"]
