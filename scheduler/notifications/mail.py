"""Handing a notice to the mail server, and whether that server can be reached."""

from __future__ import annotations

import smtplib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from email.header import Header
from email.utils import parseaddr

import msgspec
from django.conf import settings
from django.core.cache import cache
from django.core.mail import EmailMessage, get_connection
from django.core.mail.backends import smtp
from django.core.mail.backends.base import BaseEmailBackend
from django.core.mail.message import sanitize_address

from caraway.errors import CarawayError
from scheduler import standby
from scheduler.models import Notification
from scheduler.notifications.summary import Summary, one_line

_OUTAGE = "mail:outage"


class Unreachable(CarawayError):
    """The mail server does not answer, or does not let the pool sign in."""


class Refused(CarawayError):
    """The mail server took the message for none of its recipients, or only for those in `taken`."""

    def __init__(self, refusals: Mapping[str, tuple[int, bytes]], taken: list[str]) -> None:
        causes = (
            f"{to} ({code} {why.decode(errors='replace'):.200})" for to, (code, why) in refusals.items()
        )
        super().__init__(one_line(f"The mail server refused {', '.join(causes)}."))
        self.taken = taken


@contextmanager
def _connected() -> Iterator[BaseEmailBackend]:
    backend = get_connection()
    try:
        try:
            backend.open()
        except OSError as error:
            cause = one_line(f"The mail server cannot be used: {error!s:.300}")
            cache.set(_OUTAGE, cause, timeout=None)
            raise Unreachable(cause) from None
        cache.delete(_OUTAGE)
        yield backend
    finally:
        with suppress(OSError):  # what the server has taken by now is sent
            backend.close()


def probe() -> str:
    """Connect and sign in, and send nothing. Returns what went wrong, if anything."""
    if standby.reason():  # a restored copy calls nobody
        return ""
    try:
        with _connected():
            return ""
    except Unreachable as error:
        return str(error)


def outage() -> str:
    """What went wrong with the latest connection, if anything."""
    with suppress(Exception):  # the status page outlasts Redis
        return str(cache.get(_OUTAGE, ""))
    return ""


def send(notice: Notification) -> None:
    """To those of its recipients who do not have it yet."""
    message = _message(notice)
    with _connected() as backend:
        if not (isinstance(backend, smtp.EmailBackend) and backend.connection):
            backend.send_messages([message])
            return
        # Django's own sending drops the list of recipients that were refused
        wanted = {sanitize_address(to, "utf-8"): to for to in notice.mail_to if to not in notice.delivered_to}
        sender = sanitize_address(message.from_email, "utf-8")
        try:
            refusals = backend.connection.sendmail(
                sender, [*wanted], message.message().as_bytes(linesep="\r\n")
            )
        except smtplib.SMTPRecipientsRefused as error:
            raise Refused(error.recipients, taken=[]) from None
        if refusals:
            raise Refused(refusals, taken=[to for written, to in wanted.items() if written not in refusals])


def _message(notice: Notification) -> EmailMessage:
    content = msgspec.convert(notice.content, Summary)
    subject = f"[Caraway] {one_line(content.text)}"
    if "=?" in subject:  # a reader would decode it, to any characters at all
        subject = Header(subject, "utf-8").encode(linesep="")
    domain = parseaddr(settings.DEFAULT_FROM_EMAIL)[1].rpartition("@")[2]
    headers = {"Message-ID": f"<{notice.key}@{domain}>", "Auto-Submitted": "auto-generated"}
    return EmailMessage(subject, content.as_text(), to=notice.mail_to, headers=headers)
