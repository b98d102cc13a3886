"""Creating notifications for the watched submissions that have ended, or first need attention."""

from __future__ import annotations

import time

from scheduler.db import writing
from scheduler.models import Notification, User, Watch, Webhook
from scheduler.notifications import summary

BATCH = 100
HOLD_SECONDS = 5  # a hold that is released sooner than this is not reported
FAILURE_SECONDS = 60  # if a submission ends this soon after a failure, only its end is reported


def create_notifications() -> None:
    for watch in Watch.due(time.time()).select_related("submission__owner").order_by("not_before")[:BATCH]:
        if watch.submission.finished_at:
            _notify_of_end(watch)
        else:
            _notify_of_problem(watch, time.time())


def _notify_of_end(watch: Watch) -> None:
    content = summary.summarize(watch.submission)
    # A DAG that has been retried meanwhile keeps its watch, and is reported when it ends again
    still_ended = Watch.objects.filter(pk=watch.pk, submission__finished_at=watch.submission.finished_at)
    with writing():
        deleted, _ = still_ended.delete()
        if deleted:
            _create(watch, content, mail=watch.mail_success or content.outcome != "succeeded")


def _notify_of_problem(watch: Watch, now: float) -> None:
    """Report a hold or a failure that has lasted long enough. Otherwise check again later."""
    failing_since = watch.failing_since or (now if watch.submission.failed else None)
    held = summary.unwanted_holds(watch.submission).filter(entered_state_at__lte=now - HOLD_SECONDS)
    unalerted = Watch.objects.filter(pk=watch.pk, alerted=False, submission__finished_at=None)
    if (failing_since and failing_since <= now - FAILURE_SECONDS) or held.exists():
        content = summary.summarize(watch.submission)
        with writing():
            if unalerted.update(alerted=True):
                _create(watch, content, mail=True)
    else:
        with writing():
            unalerted.update(failing_since=failing_since, not_before=now + HOLD_SECONDS)


def _create(watch: Watch, content: summary.Summary, mail: bool) -> None:
    create(watch.submission.owner, content, watch.mail_to if mail else [])


def create(owner: User, content: summary.Summary, mail_to: list[str]) -> None:
    """Queue the mail, if it has recipients, and a call of the owner's webhook, if there is one."""
    now = time.time()
    shared = {"owner": owner, "content": content.as_json(), "created_at": now, "due_at": now}
    if mail_to:
        Notification.objects.create(route=Notification.Route.MAIL, mail_to=mail_to, **shared)
    if Webhook.objects.filter(owner=owner).exists():
        Notification.objects.create(route=Notification.Route.WEBHOOK, **shared)
