"""The one search box: a job's id or command, a submission, a user or a machine."""

from __future__ import annotations

import re
from contextlib import suppress

from django import forms
from django.contrib.auth.decorators import login_required
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_GET

from caraway.errors import NotFound
from console.common.forms import PageForm
from console.jobs.filters import JobFilter
from console.jobs.pages.table import rows_of
from console.jobs.search import batches
from console.live.pages import Context, PageRequest
from console.overview.entries import Window
from console.submissions.pages import summaries
from scheduler.accounts import access
from scheduler.jobs.selection import find_job
from scheduler.models import Cluster, Machine, Submission, User

SHOWN = 10


class SearchForm(PageForm):
    q = forms.CharField(label="Search", max_length=200, required=False)
    all_users = forms.BooleanField(required=False)


def _latest_jobs(user: User, text: str) -> Context:
    """The matches among the latest jobs. Only the Jobs page reads further, since that may take long."""
    job_filter = JobFilter.read(user, QueryDict(), q=text)
    batch = next(batches(job_filter))
    return {"jobs": rows_of(job_filter, batch.keys[:SHOWN]), "older_jobs": batch.cursor is not None}


@login_required
@require_GET
def search(request: PageRequest) -> HttpResponse:
    params = SearchForm(request.GET).checked()
    text = params["q"]
    with suppress(NotFound):
        job = find_job(text)
        if access.controls(request.user, job.owner_id):
            return redirect("job", job.label)
        summary_row = {"submission": job.submission_id, "sort": "id", "after": job.id - 1}
        return redirect(reverse("jobs", query=summary_row))
    if not text:
        return render(request, "overview/search.html")
    visible = Submission.objects.visible().select_related("owner").order_by("-id")
    found = list(visible.named(text)[: SHOWN + 1])
    if number := re.fullmatch(r"#?(\d{1,18})", text, re.ASCII):  # a submission's own, or a cluster's
        keys = [number[1], *Cluster.objects.filter(id=number[1]).values_list("submission", flat=True)]
        found = list(dict.fromkeys([*visible.filter(id__in=keys), *found]))
    machine = text.rpartition("@")[2] or text  # a slot's name finds its machine
    machines = Machine.objects.exclude_removed().filter(name__icontains=machine).order_by("name")
    people = User.objects.filter(username__icontains=text).order_by("username")
    first_machines = Window(SHOWN)
    first_people = Window(SHOWN)
    context = {
        "text": text,
        "summaries": summaries(request.user, found[:SHOWN]),
        "more_submissions": len(found) > SHOWN,
        "people": people if params["all_users"] else first_people.cut(people),
        "more_people": first_people.more,
        "machine": machine,
        "machines": first_machines.cut(machines),
        "more_machines": first_machines.more,
    }
    if not (number and found):
        context |= _latest_jobs(request.user, text)
    return render(request, "overview/search.html", context)
