"""The Notices card of the Account page."""

from __future__ import annotations

from typing import Any

from django.conf import settings
from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_safe

from caraway.errors import CarawayError
from console.live.pages import PageRequest
from scheduler.config import knobs
from scheduler.models import User
from scheduler.notifications import delivery, webhooks
from scheduler.submit import subscriptions


def notices_context(user: User) -> dict[str, Any]:
    return _recent(user) | {
        "sends_mail": settings.SENDS_MAIL,
        "mail_address": subscriptions.address_of(user, knobs()),
        "webhook": webhooks.of(user),
        "webhook_hosts": webhooks.allowed_hosts(),
    }


def _recent(user: User) -> dict[str, Any]:
    notices = delivery.recent(user)
    return {
        "notices": notices,
        "sending": any(each.state == "waiting" and not each.error for each in notices),
    }


@login_required
@require_safe
def recent(request: PageRequest) -> HttpResponse:
    return render(request, "notifications/_recent.html", _recent(request.user))


@login_required
@require_http_methods(["POST", "DELETE"])
@never_cache
def webhook(request: PageRequest) -> HttpResponse:
    user, shown = request.user, dict[str, Any]()
    try:
        if request.method == "DELETE":
            webhooks.remove_webhook(user)
        elif "test" in request.GET:
            delivery.send_test(user)
        else:
            shown["webhook_secret"] = webhooks.set_webhook(user, request.POST.get("url", "")).secret
    except CarawayError as error:
        shown = {"webhook_fault": error, "typed_url": request.POST.get("url", "")}
    status = 400 if "webhook_fault" in shown else 200
    return render(request, "notifications/_card.html", notices_context(user) | shown, status=status)
