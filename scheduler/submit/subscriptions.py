"""Recording, as a cluster is published, who is to be notified of its submission."""

from __future__ import annotations

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from caraway.language import classads
from caraway.language.strings import words
from scheduler.config import Knobs
from scheduler.models import Cluster, User, Watch, Webhook
from scheduler.models.submissions import Universe

MAX_RECIPIENTS = 10
_ALWAYS, _COMPLETE, _ERROR = 1, 2, 3  # JobNotification


def subscribe(cluster: Cluster, knobs: Knobs, warnings: list[str]) -> None:
    """Create the submission's Watch if mail or a webhook is wanted. All nodes of a DAG share one."""
    when = classads.attribute("JobNotification", cluster.lowered_ad)
    mail_to = _recipients(cluster, knobs, warnings) if when in (_ALWAYS, _COMPLETE, _ERROR) else []
    starts_a_run = cluster.id == cluster.submission.first_cluster or cluster.universe == Universe.SCHEDULER
    if not mail_to and not (starts_a_run and Webhook.objects.filter(owner=cluster.owner).exists()):
        return
    watch, _ = Watch.objects.get_or_create(submission_id=cluster.submission_id)
    if mail_to:
        watch.mail_to = list(dict.fromkeys(watch.mail_to + mail_to))[:MAX_RECIPIENTS]
        watch.mail_success |= when != _ERROR
        watch.save(update_fields=["mail_to", "mail_success"])


def address_of(user: User, knobs: Knobs) -> str:
    """Where mail goes without notify_user. Empty if that is not known."""
    address = user.email or _with_domain(user.username, knobs)
    return address if _is_address(address) else ""


def _recipients(cluster: Cluster, knobs: Knobs, warnings: list[str]) -> list[str]:
    if not settings.SENDS_MAIL:
        warnings.append("No mail will be sent: an admin has yet to give this pool a mail server.")
        return []
    given = classads.attribute("NotifyUser", cluster.lowered_ad)
    names = words(given) if isinstance(given, str) else []
    if not names:
        if own := address_of(cluster.owner, knobs):
            return [own]
        warnings.append("No mail will be sent: your account has no address. Give one as notify_user.")
        return []
    if len(names) > MAX_RECIPIENTS:
        warnings.append(f"Only the first {MAX_RECIPIENTS} addresses of notify_user will get mail.")
    addresses = [_with_domain(name, knobs) for name in names[:MAX_RECIPIENTS]]
    for wrong in (address for address in addresses if not _is_address(address)):
        warnings.append(f"No mail will be sent to {wrong[:80]!r} of notify_user: it is not a mail address.")
    return [*filter(_is_address, addresses)]


def _with_domain(name: str, knobs: Knobs) -> str:
    domain = knobs.text("EMAIL_DOMAIN")
    return f"{name}@{domain}" if domain and "@" not in name else name


def _is_address(text: str) -> bool:
    try:
        validate_email(text)
    except ValidationError:
        return False
    return text.isprintable()  # between quotes, an address may hold control characters
