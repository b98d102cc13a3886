"""Adding a machine, and taking one out of service."""

from __future__ import annotations

from django.contrib.auth.decorators import login_required
from django.db.models import Exists, OuterRef
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST

from caraway.errors import CarawayError
from console.common.toasts import toast
from console.live.pages import PageRequest
from console.machines.forms import DrainForm, MachineForm
from console.machines.invitations import invite
from scheduler.accounts import access
from scheduler.execution.occupancy import find_machine
from scheduler.models import Cluster, Submission
from scheduler.operations import drains, machines


@login_required
@require_http_methods(["GET", "POST"])
@never_cache
def add(request: PageRequest) -> HttpResponse:
    access.require_admin(request.user)
    form = MachineForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        try:
            return render(request, "machines/_added.html", invite(request, **form.cleaned_data))
        except CarawayError as error:
            form.add_error("name", str(error))
    return render(request, "machines/_add.html", {"form": form}, status=400 if form.is_bound else 200)


@login_required
@require_http_methods(["GET", "POST"])
def drain_or_turn_off(request: PageRequest, name: str, off: bool) -> HttpResponse:
    """A GET gives the dialog, and a POST carries it out."""
    access.require_operator(request.user)
    machine = find_machine(name)
    form = DrainForm(request.POST if request.method == "POST" else None)
    if off:
        del form.fields["resume"]
    if form.is_valid():
        operation = drains.turn_off if off else drains.drain
        operation(request.user, machine.name, **form.cleaned_data)
        return toast(f"{machine.name} takes no more jobs.")
    context = {"form": form, "machine": machine, "off": off, "jobs": machine.runs.open().count()}
    return render(request, "machines/_drain.html", context, status=400 if form.is_bound else 200)


@login_required
@require_POST
def turn_on(request: PageRequest, name: str) -> HttpResponse:
    machine = drains.turn_on(request.user, find_machine(name).name)
    return toast(f"{machine.name} takes jobs again.")


@login_required
@require_http_methods(["GET", "POST"])
def remove(request: PageRequest, name: str) -> HttpResponse:
    """A GET gives the dialog, and a POST carries it out."""
    if request.method == "POST":
        return toast(f"{machines.remove(request.user, name).name} is removed from the pool.")
    access.require_operator(request.user)
    machine = find_machine(name)
    submitted_there = Cluster.objects.filter(submission=OuterRef("id"), access_point=machine, spooled=False)
    context = {
        "machine": machine,
        "jobs": machine.runs.unended().count(),
        "submissions": Submission.objects.unfinished().filter(Exists(submitted_there)).count(),
    }
    return render(request, "machines/_remove.html", context)
