"""Adding a machine, and taking one out of service."""

from __future__ import annotations

from django import forms
from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from console.live.pages import PageRequest
from console.api.machines import invite
from scheduler import access
from scheduler.errors import CarawayError


class MachineForm(forms.Form):
    name = forms.CharField(
        widget=forms.TextInput({"placeholder": "node1", "autofocus": True, "autocomplete": "off"}),
        help_text="Its host name is best.",
    )
    file_system_domain = forms.CharField(
        label="Shared file system",
        required=False,
        help_text="Machines with the same name here use each other's files directly. Leave it empty if this "
        "one shares none.",
    )
    is_access_point = forms.BooleanField(
        label="People will run condor_submit on it",
        required=False,
        help_text="Its agent then reads and writes their files there.",
    )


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
