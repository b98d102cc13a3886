"""Which pool a record belongs to, as filters."""

from __future__ import annotations

from django.db.models import F, Q
from django.db.models.lookups import LessThan, Range

from scheduler import db
from scheduler.models import AttachedPool
from scheduler.models.jobs import FIRST_MIRRORED_KEY
from scheduler.remote.attached import pools
from scheduler.remote.attached.blocks import keys_of

OWN, ALL = "own", "all"


def chosen(name: str) -> AttachedPool | None:
    """For what shows one pool at a time, and this one unless told otherwise."""
    return None if name in ("", OWN, ALL) else pools.named(name)


def jobs_in(name: str, by_index: bool = True) -> Q:
    """Without `by_index`, it cannot draw a query away from an index that is not in the order of ids."""
    if name == ALL:
        return Q()
    key = F("id") if by_index else db.unindexed("id")
    if not (pool := chosen(name)):
        return Q(db.Loose(LessThan(key, FIRST_MIRRORED_KEY)))
    blocks = (Q(db.Loose(Range(key, keys_of(it)))) for it in pool.schedds.values_list("id", flat=True))
    return Q(Q(id__in=[]), *blocks, _connector=Q.OR)


def rows_in(name: str) -> Q:
    """For a model that has a `pool`."""
    return Q() if name == ALL else Q(pool=chosen(name))
