"""The caller's webhook, and their latest notifications."""

from typing import Any, Literal

from ninja import Router, Status

from console.common.rest.auth import ApiRequest
from console.common.rest.wire import Input, Moment, Output
from scheduler.models import Notification, Webhook
from scheduler.notifications import delivery, webhooks

router = Router(tags=["Notices"])


class NewWebhook(Input):
    url: str
    """Its host must be among WEBHOOK_ALLOWED_HOSTS."""


class WebhookSummary(Output):
    url: str


class IssuedWebhook(WebhookSummary):
    secret: str
    """It signs each call, and is given this once."""


class NoticeSummary(Output):
    route: Literal["mail", "webhook"]
    mail_to: list[str]
    delivered_to: list[str]
    content: dict[str, Any]
    state: Literal["waiting", "delivered", "partial", "failed"]
    """`partial`: the mail server has taken it only for those in `delivered_to`."""
    tries: int
    error: str
    """Of the latest try."""
    created_at: Moment
    due_at: Moment | None
    """Of the next try."""


class NoticeList(Output):
    notices: list[NoticeSummary]


@router.get("/account/webhook", response=WebhookSummary)
def get_webhook(request: ApiRequest) -> Webhook:
    return webhooks.require(request.user)


@router.put("/account/webhook", response=IssuedWebhook)
def set_webhook(request: ApiRequest, new: NewWebhook) -> Webhook:
    """It is called for each of your later submissions. Setting it again gives it a new secret."""
    return webhooks.set_webhook(request.user, new.url)


@router.delete("/account/webhook", response={204: None})
def remove_webhook(request: ApiRequest) -> Status[None]:
    webhooks.remove_webhook(request.user)
    return Status(204, None)


@router.post("/account/webhook/test", response={202: NoticeSummary})
def try_webhook(request: ApiRequest) -> Status[Notification]:
    """Queue one call. GET /account/notices tells how it went."""
    return Status(202, delivery.send_test(request.user))


@router.get("/account/notices", response=NoticeList)
def list_notices(request: ApiRequest) -> dict[str, Any]:
    """The latest few, newest first."""
    return {"notices": delivery.recent(request.user)}
