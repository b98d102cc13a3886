"""Sending the notices that are due. One that fails is tried again, at longer and longer intervals."""

from __future__ import annotations

import logging
import threading
import time
from functools import partial

from django.conf import settings
from django.db.models import Min, QuerySet

from caraway.errors import CarawayError, Conflict
from scheduler import background, clock_steps, signals
from scheduler.db import one_at_a_time, writing
from scheduler.models import Notification, User
from scheduler.notifications import mail, triggers, webhooks
from scheduler.notifications.summary import Summary

log = logging.getLogger(__name__)

PAUSES = (5, 30, 120, 600, 3600, 4 * 3600, 12 * 3600)  # seconds after each try that fails
KEPT_DAYS = 14
RECENT = 10
PROBE_SECONDS = 60  # between two connections that only see whether the mail server is there
_TIME_SLICE_SECONDS = 10  # then the senders are started again, for whoever has notices due by then
MOST_WEBHOOKS = 8  # that are called at once, since each call has a connection to the database

_webhook_calls = threading.Semaphore(MOST_WEBHOOKS)


def _due(now: float) -> QuerySet[Notification]:
    return Notification.objects.filter(due_at__lte=now)


def has_work() -> bool:
    return _due(time.time()).exists() or triggers.with_news(time.time()).exists()


def send_all(start: background.Start = background.inline) -> None:
    """Mail and each user's webhook have a sender of their own, so that a slow one holds up no other."""
    with one_at_a_time("notices"):
        triggers.look()
    due = _due(time.time())
    if due.filter(route=Notification.Route.MAIL).exists():
        start("mail", partial(_send, "mail", route=Notification.Route.MAIL))
    owners = (
        due.filter(route=Notification.Route.WEBHOOK)
        .values_list("owner")
        .annotate(Min("tries"), Min("due_at"))
    )
    for owner_id, *_ in owners.order_by("tries__min", "due_at__min")[:MOST_WEBHOOKS]:
        start(("webhook", owner_id), partial(_call_webhook, owner_id))
    if triggers.with_news(time.time()).exists():
        signals.wake(signals.SEND_NOTICES)


def _call_webhook(owner_id: int) -> None:
    with _webhook_calls:
        _send(f"webhook {owner_id}", route=Notification.Route.WEBHOOK, owner=owner_id)


def _send(name: str, **which: object) -> None:
    with one_at_a_time(name):
        until = time.monotonic() + _TIME_SLICE_SECONDS
        notices = Notification.objects.filter(**which).select_related("owner").order_by("tries", "due_at")
        while notice := notices.filter(due_at__lte=time.time()).first():
            _try(notice)
            if time.monotonic() > until:
                break


def watch_mail_server() -> None:
    """So that the status page knows of an outage before a mail is lost to it."""
    if settings.SENDS_MAIL and signals.is_due("mail-probe", PROBE_SECONDS):
        background.on_thread("mail-probe", mail.probe)


def _try(notice: Notification) -> None:
    """The next try is booked first, so a crash in this one neither loses the notice nor loops on it."""
    row = Notification.objects.filter(id=notice.id)
    last = notice.tries == len(PAUSES) or notice.content["type"] == "test"
    following = None if last else time.time() + PAUSES[notice.tries]
    with writing():
        row.update(tries=notice.tries + 1, due_at=following)
    try:
        (mail.send if notice.route == Notification.Route.MAIL else webhooks.call)(notice)
    except Exception as error:  # a mail back end may raise anything
        cause = str(error) if isinstance(error, CarawayError) else f"{error!r:.300}"
        log.warning("Notice %d was not delivered by %s: %s", notice.id, notice.route, cause)
        taken = error.taken if isinstance(error, mail.Refused) else []
        with writing():
            row.update(error=cause, delivered_to=notice.delivered_to + taken)
    else:
        with writing():
            row.update(due_at=None, error="", delivered_at=time.time(), delivered_to=notice.mail_to)


def send_test(user: User) -> Notification:
    """Queue a call to the user's webhook. It is tried once."""
    webhooks.require(user)
    content, now = Summary(type="test", text=f"This is a test of {user.username}'s webhook."), time.time()
    with writing():
        if _due(time.time()).filter(owner=user, content__type="test").exists():
            raise Conflict("A test is already on its way.")
        signals.wake(signals.SEND_NOTICES)
        return Notification.objects.create(
            owner=user,
            route=Notification.Route.WEBHOOK,
            content=content.as_json(),
            created_at=now,
            due_at=now,
        )


def recent(user: User) -> list[Notification]:
    return list(Notification.objects.filter(owner=user).order_by("-id")[:RECENT])


def forget_old() -> None:
    with writing():
        Notification.objects.filter(created_at__lt=clock_steps.ago(KEPT_DAYS * 86400), due_at=None).delete()
