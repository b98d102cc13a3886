"""Sending the notices that are due. One that fails is tried again, at longer and longer intervals."""

from __future__ import annotations

import logging
import time
from email.utils import parseaddr

import msgspec
from django.conf import settings
from django.core.mail import EmailMessage
from django.db.models import QuerySet

from scheduler import signals
from scheduler.database import one_at_a_time, writing
from scheduler.errors import CarawayError, Conflict
from scheduler.models import Notice, User
from scheduler.notices import noticing, webhooks
from scheduler.notices.summary import Summary
from scheduler.prepared import exists

log = logging.getLogger(__name__)

PAUSES = (5, 30, 120, 600, 3600, 4 * 3600, 12 * 3600)  # seconds after each try that fails
KEPT_DAYS = 14
RECENT = 10
_TURN_SECONDS = 10  # then new notices are written, which go ahead of those that are tried again


def _due(now: float) -> QuerySet[Notice]:
    return Notice.objects.filter(due_at__lte=now)


_any_due, _any_news = exists(_due), exists(noticing.with_news)


def has_work() -> bool:
    return _any_due(time.time()) or _any_news(time.time())


def send_all() -> None:
    with one_at_a_time("notices"):
        noticing.look()
        until = time.monotonic() + _TURN_SECONDS
        while notice := _due(time.time()).select_related("owner").order_by("tries", "due_at").first():
            _try(notice)
            if time.monotonic() > until:
                break
        if has_work():
            signals.wake(signals.SEND_NOTICES)


def _try(notice: Notice) -> None:
    """The next try is booked first, so a crash in this one neither loses the notice nor loops on it."""
    row = Notice.objects.filter(id=notice.id)
    last = notice.tries == len(PAUSES) or notice.content["type"] == "test"
    following = None if last else time.time() + PAUSES[notice.tries]
    with writing():
        row.update(tries=notice.tries + 1, due_at=following)
    try:
        (_mail if notice.route == Notice.Route.MAIL else webhooks.call)(notice)
    except Exception as error:  # a mail back end may raise anything
        cause = str(error) if isinstance(error, CarawayError) else f"{error!r:.300}"
        log.warning("Notice %d was not delivered by %s: %s", notice.id, notice.route, cause)
        with writing():
            row.update(error=cause)
    else:
        with writing():
            row.update(due_at=None, error="", delivered_at=time.time())


def _mail(notice: Notice) -> None:
    content = msgspec.convert(notice.content, Summary)
    domain = parseaddr(settings.DEFAULT_FROM_EMAIL)[1].rpartition("@")[2]
    headers = {"Message-ID": f"<{notice.key}@{domain}>", "Auto-Submitted": "auto-generated"}
    EmailMessage(f"[Caraway] {content.text}", content.as_text(), to=notice.mail_to, headers=headers).send()


def send_test(user: User) -> Notice:
    """Queue a call to the user's webhook. It is tried once."""
    webhooks.require(user)
    content, now = Summary(type="test", text=f"This is a test of {user.username}'s webhook."), time.time()
    with writing():
        if _due(time.time()).filter(owner=user, content__type="test").exists():
            raise Conflict("A test is already on its way.")
        signals.wake(signals.SEND_NOTICES)
        return Notice.objects.create(
            owner=user, route=Notice.Route.WEBHOOK, content=content.as_json(), created_at=now, due_at=now
        )


def recent(user: User) -> list[Notice]:
    return list(Notice.objects.filter(owner=user).order_by("-id")[:RECENT])


def forget_old() -> None:
    with writing():
        Notice.objects.filter(created_at__lt=time.time() - KEPT_DAYS * 86400, due_at=None).delete()
