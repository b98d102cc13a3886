"""The Interactive page, and the dialog that starts an app."""

from __future__ import annotations

import msgspec
from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods
from django_htmx.http import HttpResponseClientRedirect

from caraway.protocol.apps import Listens
from console.common.toasts import toast
from console.interactive import states
from console.interactive.forms import StartForm, default_seconds
from console.live.pages import Context, PageRequest, live_page
from scheduler import signals
from scheduler.operations import apps
from scheduler.submit.apps import Choices


@live_page(
    "interactive/page.html",
    parts=["interactive/_jobs.html", "interactive/_apps.html"],
    topics=[signals.JOBS, signals.MACHINES],
    every=2,
)
def interactive(request: PageRequest) -> Context:
    offered = apps.offered()
    statuses = states.statuses(request.user, apps.jobs_of(request.user))
    usual = apps.usual_choices(request.user, offered)
    default = default_seconds()
    return {
        "apps": [
            (app, choices, choices.hours * 3600 if choices.hours else default)
            for app, choices in zip(offered, usual, strict=True)
        ],
        "current": [status for status in statuses if not status.is_over],
        "ended": [status for status in statuses if status.is_over],
    }


@login_required
@require_http_methods(["GET", "HEAD", "POST"])
def start(request: PageRequest, name: str) -> HttpResponse:
    """GET gives the form. A POST with none of its fields starts the app as it was last started."""
    app = apps.find(name)
    (choices,) = apps.usual_choices(request.user, [app])
    if request.method != "POST":
        form = StartForm(initial=msgspec.structs.asdict(choices) | request.GET.dict())
        form.offer_to(request.user)
        return render(request, "interactive/_start.html", {"app": app, "form": form})
    if request.POST.keys() & StartForm.base_fields.keys():
        choices = Choices(**StartForm(request.POST).checked())
    started = apps.start(request.user, app, choices)
    if app.listens == Listens.NOWHERE and not started.warnings:  # that page waits for the job
        return HttpResponseClientRedirect(reverse("job-terminal", args=[started.job.label]))
    response = toast(
        " ".join([f"{app.title} is job {started.job.label}.", *started.warnings]),
        "warning" if started.warnings else "success",
    )
    response["HX-Trigger"] = "done"  # which closes the dialog, even with a warning
    return response
