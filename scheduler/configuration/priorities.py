"""Sets a submitter's priority factor, floor and ceiling, as condor_userprio does."""

from __future__ import annotations

from django.core.exceptions import ValidationError

from scheduler.configuration.changes import changing
from scheduler.configuration.export import PRIORITY_FIELDS
from scheduler.errors import BadInput
from scheduler.models import User, UserPriority


def set_priority(submitter: str, by: User, **values: float | None) -> None:
    """Give any of `factor`, `floor` and `ceiling`. None puts one back to its default."""
    with changing(by, f"Set the priority of {submitter}"):
        row = UserPriority.objects.filter(submitter=submitter).first() or UserPriority(submitter=submitter)
        for field in values.keys() & PRIORITY_FIELDS:
            setattr(row, field, values[field])
        try:
            row.full_clean()
        except ValidationError as error:
            raise BadInput(" ".join(error.messages)) from None
        row.save()
        if all(getattr(row, field) is None for field in PRIORITY_FIELDS):
            row.delete()
