"""Sending a notification by mail, and checking that the mail server can be reached."""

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
from scheduler.notifications import network_errors
from scheduler.notifications.summary import Summary, one_line

_OUTAGE_CACHE_KEY = "mail:outage"


class Unusable(CarawayError):
    """The mail server does not answer, is not trusted, or refuses the pool or its message."""


class Refused(CarawayError):
    """The mail server took the message for none of its recipients, or only for those in `taken`."""

    def __init__(self, refusals: Mapping[str, tuple[int, bytes]], taken: list[str]) -> None:
        causes = (f"{to} ({_reply(code, why)})" for to, (code, why) in refusals.items())
        super().__init__(one_line(f"The mail server refused {', '.join(causes)}."))
        self.taken = taken


def _reply(code: int, text: bytes | str) -> str:
    readable = text.decode(errors="replace") if isinstance(text, bytes) else text
    return one_line(f"{code} {readable:.200}").removesuffix(".")


def _describe(error: OSError | UnicodeEncodeError) -> str:
    """What went wrong with the mail server. Users read it, so it must hold nothing of the password."""
    if isinstance(error, UnicodeEncodeError):
        return "The pool's user name and password for it may have only ASCII characters."
    if isinstance(error, smtplib.SMTPAuthenticationError):
        return f"It refused the pool's user name or password ({_reply(error.smtp_code, error.smtp_error)})."
    if isinstance(error, smtplib.SMTPResponseException):
        return f"It answered {_reply(error.smtp_code, error.smtp_error)}."
    if isinstance(error, smtplib.SMTPNotSupportedError):
        missing = "STARTTLS" if "STARTTLS" in str(error) else "a sign-in"
        return f"It does not offer {missing}, so it was sent nothing."
    return network_errors.describe(error)


@contextmanager
def _connected() -> Iterator[BaseEmailBackend]:
    backend = get_connection()
    try:
        try:
            backend.open()
        except (OSError, UnicodeEncodeError) as error:
            cause = one_line(_describe(error))
            cache.set(_OUTAGE_CACHE_KEY, cause, timeout=None)
            raise Unusable(cause) from None
        cache.delete(_OUTAGE_CACHE_KEY)
        yield backend
    finally:
        with suppress(OSError):  # what the server has accepted is sent even if closing fails
            backend.close()


def probe() -> str:
    """Connect and sign in, and send nothing. Returns what went wrong, if anything."""
    if standby.reason():  # a restored copy contacts no outside service
        return ""
    try:
        with _connected():
            return ""
    except Unusable as error:
        return str(error)


def outage() -> str:
    """What went wrong with the latest connection, if anything."""
    with suppress(Exception):  # the status page must work while Redis is down
        return str(cache.get(_OUTAGE_CACHE_KEY, ""))
    return ""


def send(notification: Notification) -> None:
    """Mail the recipients who have not had it yet. Raises Unusable or Refused."""
    message = _message(notification)
    with _connected() as backend:
        if not (isinstance(backend, smtp.EmailBackend) and backend.connection):
            backend.send_messages([message])
            return
        # Django's own sending drops the list of recipients that were refused
        wanted = {
            sanitize_address(to, "utf-8"): to
            for to in notification.mail_to
            if to not in notification.delivered_to
        }
        sender = sanitize_address(message.from_email, "utf-8")
        try:
            refusals = backend.connection.sendmail(
                sender, [*wanted], message.message().as_bytes(linesep="\r\n")
            )
        except smtplib.SMTPRecipientsRefused as error:
            raise Refused(error.recipients, taken=[]) from None
        except OSError as error:
            raise Unusable(one_line(_describe(error))) from None
        if refusals:
            raise Refused(refusals, taken=[to for written, to in wanted.items() if written not in refusals])


def _message(notification: Notification) -> EmailMessage:
    content = msgspec.convert(notification.content, Summary)
    subject = f"[Caraway] {one_line(content.text)}"
    if "=?" in subject:  # a mail client would decode this as RFC 2047, perhaps to control characters
        subject = Header(subject, "utf-8").encode(linesep="")
    domain = parseaddr(settings.DEFAULT_FROM_EMAIL)[1].rpartition("@")[2]
    headers = {"Message-ID": f"<{notification.key}@{domain}>", "Auto-Submitted": "auto-generated"}
    return EmailMessage(subject, content.as_text(), to=notification.mail_to, headers=headers)
