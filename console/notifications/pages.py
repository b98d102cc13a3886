"""The Notifications card of the Account page."""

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


def notifications_context(user: User) -> dict[str, Any]:
    return _recent(user) | {
        "sends_mail": settings.SENDS_MAIL,
        "mail_address": subscriptions.address_of(user, knobs()),
        "webhook": webhooks.of(user),
        "webhook_hosts": webhooks.allowed_hosts(),
    }


def _recent(user: User) -> dict[str, Any]:
    notifications = delivery.recent(user)
    return {
        "notifications": notifications,
        "sending": any(each.state == "waiting" and not each.error for each in notifications),
    }


@login_required
@require_safe
def recent(request: PageRequest) -> HttpResponse:
    return render(request, "notifications/_recent.html", _recent(request.user))


@login_required
@require_http_methods(["POST", "DELETE"])
@never_cache
def webhook(request: PageRequest) -> HttpResponse:
    """A POST sets the webhook, or with `?test` calls it. A DELETE removes it."""
    user = request.user
    context: dict[str, Any] = {}
    try:
        if request.method == "DELETE":
            webhooks.remove_webhook(user)
        elif "test" in request.GET:
            delivery.send_test(user)
            context["typed_url"] = request.POST.get("url", "")
        else:
            context["webhook_secret"] = webhooks.set_webhook(user, request.POST.get("url", "")).secret
    except CarawayError as error:
        context = {"webhook_error": error, "typed_url": request.POST.get("url", "")}
    status = 400 if "webhook_error" in context else 200
    return render(request, "notifications/_card.html", notifications_context(user) | context, status=status)
