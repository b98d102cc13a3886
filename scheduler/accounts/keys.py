"""Users' credentials for remote services, such as EC2. They are stored encrypted, in keyrings."""

from __future__ import annotations

import base64
import json
import re
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from django.db.models import Q
from django.utils.crypto import salted_hmac

from caraway.errors import BadInput, Conflict
from scheduler import clock_steps
from scheduler.db import writing
from scheduler.models import Cluster, Keyring, Launch, Submission, User

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

EC2 = "ec2"
KEPT_SECONDS = 86_400  # a keyring outlives its submission by this, for the sweep for stray instances
_SEALED = "sealed:"
_KEY = re.compile(r"[!-~]{1,256}")


def _cipher() -> Fernet:
    from cryptography.fernet import Fernet

    return Fernet(base64.urlsafe_b64encode(salted_hmac("grid keys", "", algorithm="sha256").digest()))


def seal(text: str) -> str:
    """Encrypt with a key derived from the pool's secret key."""
    return _cipher().encrypt(text.encode()).decode()


def unseal(sealed: str) -> str:
    from cryptography.fernet import InvalidToken

    try:
        return _cipher().decrypt(sealed).decode()
    except InvalidToken:
        raise Conflict("The stored keys cannot be read, since the pool's secret key has changed.") from None


def _contents(keyring: Keyring | None) -> dict[str, str]:
    return json.loads(unseal(keyring.sealed)) if keyring else {}


def keep_for(cluster: Cluster, files: Mapping[str, str]) -> None:
    """Store the key files that condor_submit read for a cluster. `files` maps each path to its text."""
    if files:
        sealed = seal(json.dumps(files))
        Keyring.objects.create(
            owner_id=cluster.owner_id, cluster=cluster, sealed=sealed, saved_at=time.time()
        )


def of_cluster(cluster_id: int) -> dict[str, str]:
    return _contents(Keyring.objects.filter(cluster=cluster_id).first())


def saved_keyring(owner_id: int, name: str) -> Keyring | None:
    return Keyring.objects.filter(owner=owner_id, name=name, cluster=None).first()


def saved(owner_id: int, name: str) -> dict[str, str]:
    """The keys that a user has saved in their account under this name. Empty if there are none."""
    return _contents(saved_keyring(owner_id, name))


def saved_at(user: User) -> float | None:
    keyring = saved_keyring(user.id, EC2)
    return keyring.saved_at if keyring else None


def checked_key(text: str, what: str) -> str:
    key = text.removeprefix("\ufeff").strip()
    if not _KEY.fullmatch(key):
        raise BadInput(f"{what} must be one word of letters, digits and punctuation, with nothing else.")
    return key


def save_ec2(user: User, key_id: str, secret: str) -> None:
    """Jobs that use the saved keys take the new ones from their next call."""
    pair = {"id": checked_key(key_id, "The access key id"), "secret": checked_key(secret, "The secret key")}
    fields = {"sealed": seal(json.dumps(pair)), "saved_at": time.time()}
    with writing():
        Keyring.objects.update_or_create(owner=user, name=EC2, cluster=None, defaults=fields)


def forget_ec2(user: User) -> None:
    with writing():
        if Launch.objects.open().filter(owner=user, resource__startswith=f"{EC2} ", key_files="").exists():
            raise Conflict("Your instances cannot be terminated without these keys. Remove their jobs first.")
        Keyring.objects.filter(owner=user, name=EC2, cluster=None).delete()


def forget_unneeded() -> None:
    """Delete the keyrings of clusters that ended over a day ago, unless the owner has an open launch."""
    recent = Submission.objects.filter(Q(finished_at=None) | Q(finished_at__gt=clock_steps.ago(KEPT_SECONDS)))
    unneeded = (
        Keyring.objects.filter(cluster__isnull=False)
        .exclude(cluster__in=Cluster.objects.filter(submission__in=recent))
        .exclude(owner__in=Launch.objects.open().values("owner"))
    )
    if unneeded.exists():
        with writing():
            unneeded.delete()


def guarded(description: str) -> str:
    """A Description's JSON in a form that is safe to store: encrypted, if it holds keys."""
    try:
        fields = json.loads(description)
    except (ValueError, RecursionError):  # it is no description, which submitting it will say
        return description
    has_keys = isinstance(fields, dict) and fields.get("private")
    return _SEALED + seal(description) if has_keys else description


def unguarded(text: str) -> str:
    """The reverse of `guarded`."""
    return unseal(text.removeprefix(_SEALED)) if text.startswith(_SEALED) else text
