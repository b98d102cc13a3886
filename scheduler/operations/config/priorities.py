"""Sets a submitter's priority factor, floor, ceiling and usage, as condor_userprio does."""

from __future__ import annotations

import time

from django.core.exceptions import ValidationError

from caraway.errors import BadInput
from scheduler import db, signals
from scheduler.accounts import access
from scheduler.accounts.charges import submitters_named
from scheduler.accounts.real_priority import BEST_PRIORITY
from scheduler.config.export import PRIORITY_FIELDS
from scheduler.models import Submitter, User, UserPriority
from scheduler.operations.config.changes import configuration_change


def _row_of(submitter: str) -> UserPriority:
    """The submitter's row under any spelling of its name, or a new unsaved one."""
    rows = {row.submitter: row for row in UserPriority.objects.all()}
    resolved = submitters_named([*rows, submitter])
    matching = (row for written, row in rows.items() if resolved[written] == resolved[submitter])
    return next(matching, UserPriority(submitter=submitter))


def disambiguate_from_new_user(username: str) -> None:
    """Call before adding a user, so that they do not inherit someone else's priority settings.

    A row named `ocean.eve`, for eve in the group ocean, is renamed before a user `ocean.eve` is added.
    """
    group, user = submitters_named([username])[username]
    if group and User.objects.filter(username=user).exists():
        UserPriority.objects.filter(submitter=username).update(submitter=f"{group}/{user}")


def set_priority(submitter: str, by: User, **values: float | None) -> None:
    """Set any of `factor`, `floor` and `ceiling`. None puts one back to its default."""
    with configuration_change(by, f"Set the priority of {submitter}"):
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


def set_real_priority(by: User, name: str, real: float) -> None:
    access.require_admin(by)
    now = time.time()
    values = {"real_priority": max(real, BEST_PRIORITY), "accounted_at": now}
    with db.writing():
        group, user = submitters_named([name])[name]
        Submitter.objects.update_or_create(
            group=group, user=user, defaults=values, create_defaults=values | {"first_used_at": now}
        )
        signals.wake(signals.NEGOTIATE)


def reset_usage(by: User, name: str | None = None) -> None:
    """Forget one submitter's past usage, or everyone's."""
    access.require_admin(by)
    with db.writing():
        rows = Submitter.objects.all()
        if name is not None:
            group, user = submitters_named([name])[name]
            rows = rows.filter(group=group, user=user)
        rows.delete()
        signals.wake(signals.NEGOTIATE)
