"""Sending the notifications that are due. One that fails is retried, at longer and longer intervals."""

from __future__ import annotations

import logging
import threading
import time
from functools import partial

from django.conf import settings
from django.db.models import Min

from caraway.errors import CarawayError, Conflict
from scheduler import background, clock_steps, signals
from scheduler.compiled_queries.sweep import any_due_notification, any_due_watch
from scheduler.db import one_at_a_time, writing
from scheduler.models import Notification, User
from scheduler.notifications import mail, triggers, webhooks
from scheduler.notifications.summary import Summary

log = logging.getLogger(__name__)

RETRY_DELAYS = (5, 30, 120, 600, 3600, 4 * 3600, 12 * 3600)  # seconds after each try that fails
KEPT_DAYS = 14
RECENT_COUNT = 10
PROBE_SECONDS = 60  # between checks that the mail server is up
_TIME_SLICE_SECONDS = 10  # after this a sender stops, and the next call of `send_all` starts it again
MAX_CONCURRENT_WEBHOOKS = 8  # each call holds a connection to the database

_webhook_calls = threading.Semaphore(MAX_CONCURRENT_WEBHOOKS)


def has_work() -> bool:
    return any_due_notification(time.time()) or any_due_watch(time.time())


def send_all(start: background.Start = background.inline) -> None:
    """Create the notifications that are due, and start their senders.

    Mail has one sender and each user's webhook another, so that a slow receiver delays no other.
    """
    with one_at_a_time("notices"):
        triggers.create_notifications()
    due = Notification.due(time.time())
    if due.filter(route=Notification.Route.MAIL).exists():
        start("mail", partial(_send, "mail", route=Notification.Route.MAIL))
    owners = (
        due.filter(route=Notification.Route.WEBHOOK)
        .values_list("owner")
        .annotate(Min("tries"), Min("due_at"))
    )
    for owner_id, *_ in owners.order_by("tries__min", "due_at__min")[:MAX_CONCURRENT_WEBHOOKS]:
        start(("webhook", owner_id), partial(_call_webhook, owner_id))
    if any_due_watch(time.time()):
        signals.wake(signals.SEND_NOTIFICATIONS)


def _call_webhook(owner_id: int) -> None:
    with _webhook_calls:
        _send(f"webhook {owner_id}", route=Notification.Route.WEBHOOK, owner=owner_id)


def _send(name: str, **filters: object) -> None:
    with one_at_a_time(name):
        deadline = time.monotonic() + _TIME_SLICE_SECONDS
        notifications = (
            Notification.objects.filter(**filters).select_related("owner").order_by("tries", "due_at")
        )
        while notification := notifications.filter(due_at__lte=time.time()).first():
            _attempt_delivery(notification)
            if time.monotonic() > deadline:
                break


def watch_mail_server() -> None:
    """Check the mail server now and then, so that the status page shows an outage before mail fails."""
    if settings.SENDS_MAIL and signals.is_due("mail-probe", PROBE_SECONDS):
        background.on_thread("mail-probe", mail.probe)


def _attempt_delivery(notification: Notification) -> None:
    """The retry is scheduled first, so a crash here neither loses the notification nor loops on it."""
    row = Notification.objects.filter(id=notification.id)
    is_last_try = notification.tries == len(RETRY_DELAYS) or notification.content["type"] == "test"
    next_try_at = None if is_last_try else time.time() + RETRY_DELAYS[notification.tries]
    with writing():
        row.update(tries=notification.tries + 1, due_at=next_try_at)
    try:
        if notification.route == Notification.Route.MAIL:
            mail.send(notification)
        else:
            webhooks.call(notification)
    except Exception as error:  # a mail back end may raise anything
        cause = str(error) if isinstance(error, CarawayError) else f"{error!r:.300}"
        log.warning("Notification %d was not delivered by %s: %s", notification.id, notification.route, cause)
        taken = error.taken if isinstance(error, mail.Refused) else []
        with writing():
            row.update(error=cause, delivered_to=notification.delivered_to + taken)
    else:
        with writing():
            row.update(due_at=None, error="", delivered_at=time.time(), delivered_to=notification.mail_to)


def send_test(user: User) -> Notification:
    """Queue a call to the user's webhook. It is tried once."""
    webhooks.require(user)
    content = Summary(type="test", text=f"This is a test of {user.username}'s webhook.")
    now = time.time()
    with writing():
        if Notification.due(time.time()).filter(owner=user, content__type="test").exists():
            raise Conflict("A test is already on its way.")
        signals.wake(signals.SEND_NOTIFICATIONS)
        return Notification.objects.create(
            owner=user,
            route=Notification.Route.WEBHOOK,
            content=content.as_json(),
            created_at=now,
            due_at=now,
        )


def recent(user: User) -> list[Notification]:
    return list(Notification.objects.filter(owner=user).order_by("-id")[:RECENT_COUNT])


def forget_old() -> None:
    with writing():
        Notification.objects.filter(created_at__lt=clock_steps.ago(KEPT_DAYS * 86400), due_at=None).delete()
