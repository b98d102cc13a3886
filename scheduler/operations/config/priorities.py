"""Sets a submitter's priority factor, floor and ceiling, as condor_userprio does."""

from __future__ import annotations

from django.core.exceptions import ValidationError

from caraway.errors import BadInput
from scheduler.config.export import PRIORITY_FIELDS
from scheduler.models import User, UserPriority
from scheduler.negotiation.accountant import submitters_named
from scheduler.operations.config.changes import changing


def _row_of(submitter: str) -> UserPriority:
    """One submitter has one row, however it is spelt."""
    rows = {row.submitter: row for row in UserPriority.objects.all()}
    meant = submitters_named([*rows, submitter])
    alike = (row for written, row in rows.items() if meant[written] == meant[submitter])
    return next(alike, UserPriority(submitter=submitter))


def keep_from_new_user(username: str) -> None:
    """Call before a user is added. What was set for eve in ocean must not pass to a new `ocean.eve`."""
    group, user = submitters_named([username])[username]
    if group and User.objects.filter(username=user).exists():
        UserPriority.objects.filter(submitter=username).update(submitter=f"{group}/{user}")


def set_priority(submitter: str, by: User, **values: float | None) -> None:
    """Give any of `factor`, `floor` and `ceiling`. None puts one back to its default."""
    with changing(by, f"Set the priority of {submitter}"):
        row = _row_of(submitter)
        for field in values.keys() & PRIORITY_FIELDS:
            setattr(row, field, values[field])
        try:
            row.full_clean()
        except ValidationError as error:
            raise BadInput(" ".join(error.messages)) from None
        row.save()
        if all(getattr(row, field) is None for field in PRIORITY_FIELDS):
            row.delete()
