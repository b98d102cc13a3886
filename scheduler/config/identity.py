"""The pool's id, which its database, spool, agents and launches share."""

from __future__ import annotations

import hashlib
import secrets

from scheduler import db
from scheduler.models import PoolState, User


def pool_id() -> str:
    """Chosen on first use, and then kept."""
    if found := PoolState.load().identity:
        return found
    with db.writing():
        PoolState.objects.filter(identity="").update(identity=derived_id() or secrets.token_hex(8))
        return PoolState.load().identity


def derived_id() -> str:
    """An id made from the first user's creation time, so that every copy of a database gets the same."""
    joined = User.objects.order_by("id").values_list("date_joined", flat=True).first()
    return hashlib.sha256(joined.isoformat().encode()).hexdigest()[:16] if joined else ""
