"""What tells one pool from another."""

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
    """From the first user's making, so that all copies of a database that has no identity get the same."""
    joined = User.objects.order_by("id").values_list("date_joined", flat=True).first()
    return hashlib.sha256(joined.isoformat().encode()).hexdigest()[:16] if joined else ""
