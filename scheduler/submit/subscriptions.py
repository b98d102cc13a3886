"""Reading, as a cluster is published, who wants to hear of its submission."""

from __future__ import annotations

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from caraway.language import classads
from caraway.language.strings import words
from scheduler.config import Knobs
from scheduler.models import Cluster, User, Watch, Webhook
from scheduler.models.submissions import Universe

MOST_RECIPIENTS = 10
_ALWAYS, _COMPLETE, _ERROR = 1, 2, 3  # JobNotification


def subscribe(cluster: Cluster, knobs: Knobs, warnings: list[str]) -> None:
    """A DAG's nodes may ask for mail too: they share their submission's one watch."""
    when = classads.attribute("JobNotification", cluster.lowered_ad)
    mail_to = _recipients(cluster, knobs, warnings) if when in (_ALWAYS, _COMPLETE, _ERROR) else []
    begins = cluster.id == cluster.submission.first_cluster or cluster.universe == Universe.SCHEDULER
    if not mail_to and not (begins and Webhook.objects.filter(owner=cluster.owner).exists()):
        return
    watch, _ = Watch.objects.get_or_create(submission_id=cluster.submission_id)
    if mail_to:
        watch.mail_to = list(dict.fromkeys(watch.mail_to + mail_to))[:MOST_RECIPIENTS]
        watch.mail_success |= when != _ERROR
        watch.save(update_fields=["mail_to", "mail_success"])


def address_of(user: User, knobs: Knobs) -> str:
    """Where mail goes without notify_user. Empty if that is not known."""
    address = user.email or _in_full(user.username, knobs)
    return address if _is_address(address) else ""


def _recipients(cluster: Cluster, knobs: Knobs, warnings: list[str]) -> list[str]:
    if not settings.SENDS_MAIL:
        warnings.append("No mail will be sent: an admin has yet to give this pool a mail server.")
        return []
    given = classads.attribute("NotifyUser", cluster.lowered_ad)
    if not (names := words(given) if isinstance(given, str) else []):
        if own := address_of(cluster.owner, knobs):
            return [own]
        warnings.append("No mail will be sent: your account has no address. Give one as notify_user.")
        return []
    if len(names) > MOST_RECIPIENTS:
        warnings.append(f"Only the first {MOST_RECIPIENTS} addresses of notify_user will get mail.")
    addresses = [_in_full(name, knobs) for name in names[:MOST_RECIPIENTS]]
    for wrong in (address for address in addresses if not _is_address(address)):
        warnings.append(f"No mail will be sent to {wrong[:80]!r} of notify_user: it is not a mail address.")
    return [*filter(_is_address, addresses)]


def _in_full(name: str, knobs: Knobs) -> str:
    domain = knobs.text("EMAIL_DOMAIN")
    return f"{name}@{domain}" if domain and "@" not in name else name


def _is_address(text: str) -> bool:
    try:
        validate_email(text)
    except ValidationError:
        return False
    return text.isprintable()  # between quotes, an address may hold control characters
