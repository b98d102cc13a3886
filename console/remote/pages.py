"""The EC2 keys on the Account page. They go in, and are never shown again."""

from __future__ import annotations

from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST

from console.live.pages import PageRequest
from scheduler.accounts import keys


@login_required
@require_POST
def save_keys(request: PageRequest) -> HttpResponse:
    keys.save_ec2(request.user, request.POST.get("key_id", ""), request.POST.get("secret", ""))
    return render(request, "remote/_keys.html")


@login_required
@require_POST
def forget_keys(request: PageRequest) -> HttpResponse:
    keys.forget_ec2(request.user)
    return render(request, "remote/_keys.html")
