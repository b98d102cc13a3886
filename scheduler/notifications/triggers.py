"""Finding the watched submissions that have ended or first need attention, and writing their notices."""

from __future__ import annotations

import time

from django.db.models import Q, QuerySet

from scheduler.db import writing
from scheduler.models import Notification, Watch, Webhook
from scheduler.notifications import summary

BATCH = 100
HOLD_SECONDS = 5  # a hold that a rule lifts sooner needs nobody
FAILURE_SECONDS = 60  # a submission that ends so soon after a failure sends the one notice of its end


def with_news(now: float) -> QuerySet[Watch]:
    trouble = Q(submission__held__gt=0) | Q(submission__failed__gt=0)
    first_trouble = trouble & Q(alerted=False, not_before__lte=now)
    return Watch.objects.filter(Q(submission__finished_at__isnull=False) | first_trouble)


def look() -> None:
    for watch in with_news(time.time()).select_related("submission__owner").order_by("not_before")[:BATCH]:
        if watch.submission.finished_at:
            _ended(watch)
        else:
            _in_trouble(watch, time.time())


def _ended(watch: Watch) -> None:
    content = summary.of(watch.submission)
    with writing():
        # A DAG that was retried meanwhile is told of when it ends again
        if Watch.objects.filter(pk=watch.pk, submission__finished_at=watch.submission.finished_at).delete()[
            0
        ]:
            _post(watch, content, mail=watch.mail_success or content.outcome != "succeeded")


def _in_trouble(watch: Watch, now: float) -> None:
    failing_since = watch.failing_since or (now if watch.submission.failed else None)
    held = summary.unwanted_holds(watch.submission).filter(entered_state_at__lte=now - HOLD_SECONDS)
    unalerted = Watch.objects.filter(pk=watch.pk, alerted=False, submission__finished_at=None)
    if (failing_since and failing_since <= now - FAILURE_SECONDS) or held.exists():
        content = summary.of(watch.submission)
        with writing():
            if unalerted.update(alerted=True):
                _post(watch, content, mail=True)
    else:
        with writing():
            unalerted.update(failing_since=failing_since, not_before=now + HOLD_SECONDS)


def _post(watch: Watch, content: summary.Summary, mail: bool) -> None:
    owner, now = watch.submission.owner, time.time()
    shared = {"owner": owner, "content": content.as_json(), "created_at": now, "due_at": now}
    if mail and watch.mail_to:
        Notification.objects.create(route=Notification.Route.MAIL, mail_to=watch.mail_to, **shared)
    if Webhook.objects.filter(owner=owner).exists():
        Notification.objects.create(route=Notification.Route.WEBHOOK, **shared)
