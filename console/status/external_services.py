"""Findings about the services that the pool calls: mail, webhooks, attached pools and grid resources.

Every user can read a finding's problem, so addresses and the services' own messages go in its remedy.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator

from django.conf import settings
from django.db.models import Count, Exists, Max, OuterRef

from caraway.language.prose import counted
from console.status.findings import Finding
from scheduler.models import Launch, Notification
from scheduler.notifications import mail
from scheduler.remote.attached import health

_RECENT_SECONDS = 86400


def _without_backticks(text: str) -> str:
    """A remedy shows what is between backticks as a command."""
    return text.replace("`", "'")


def mail_server(outage: Callable[[], str] = mail.outage) -> Iterator[Finding]:
    if settings.SENDS_MAIL and (cause := outage()):
        advice = "CARAWAY_EMAIL_URL names it, and SSL_CERT_FILE a private authority's certificate."
        remedy = f"{_without_backticks(cause)} {advice}"
        yield Finding("The mail server cannot be used, so no mail goes out.", remedy)


def notifications() -> Iterator[Finding]:
    """The last day's failed notifications, unless their owner has since had one by the same route."""
    later = Notification.objects.filter(
        owner=OuterRef("owner"), route=OuterRef("route"), id__gt=OuterRef("id"), delivered_at__isnull=False
    )
    failing = Notification.objects.filter(created_at__gt=time.time() - _RECENT_SECONDS, delivered_at=None)
    failing = failing.exclude(error__in=["", Notification.WEBHOOK_REMOVED]).exclude(Exists(later))
    by_route = failing.values_list("route").annotate(Count("id"), Max("id")).order_by("route")
    for route, count, latest in by_route:
        for owner, error in Notification.objects.filter(id=latest).values_list("owner__username", "error"):
            problem = f"{counted(count, 'notification')} could not be delivered by {route}."
            yield Finding(problem, _without_backticks(f"The latest was {owner}'s: {error}"), serious=False)


def attached_pools() -> Iterator[Finding]:
    for source in health.failing():
        what = f"schedd {source.schedd} of {source.pool}" if source.schedd else f"HTCondor pool {source.pool}"
        cause = _without_backticks(source.trouble) or "See that a worker is alive for the mirror queue."
        yield Finding(f"The {what} cannot be read, so what is shown of it may be out of date.", cause)


def grid_resources() -> Iterator[Finding]:
    unseen = Launch.objects.open().filter(unreachable_since__isnull=False, job__away=True)
    groups = unseen.values_list("resource").annotate(count=Count("id"), latest=Max("id")).order_by("-count")
    for resource, count, latest in groups:
        for cause in Launch.objects.filter(id=latest).values_list("trouble", flat=True):
            problem = f"A grid resource gives no news of {counted(count, 'job')}."
            yield Finding(problem, _without_backticks(f"{resource}: {cause}"), serious=False)


def of_running_pool() -> list[Finding]:
    return [*mail_server(), *notifications(), *attached_pools(), *grid_resources()]
