"""How many rows match a table's filter, counted at a cost that does not grow with the table."""

from __future__ import annotations

from typing import Any, NamedTuple

from django.db.models import QuerySet

MOST_COUNTED = 10_000


class Matches(NamedTuple):
    number: int
    exact: bool = True
    """False if the count stopped early, so that there may be more."""


def count(*parts: QuerySet[Any]) -> Matches:
    found = sum(rows.order_by().values("pk")[: MOST_COUNTED + 1].count() for rows in parts)
    return Matches(min(found, MOST_COUNTED), exact=found <= MOST_COUNTED)
