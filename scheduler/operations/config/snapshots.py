"""Named copies of the whole configuration."""

from __future__ import annotations

from django.utils import timezone

from caraway.errors import BadInput, Conflict
from scheduler.accounts import access
from scheduler.config.checks import quota_warnings
from scheduler.config.export import all_knobs
from scheduler.config.translation import store
from scheduler.db import writing
from scheduler.models import ConfigurationSnapshot, User
from scheduler.operations.config.changes import configuration_change
from scheduler.operations.config.imports import Imported


def take(name: str, by: User) -> ConfigurationSnapshot:
    access.require_admin(by)
    if not 0 < len(name.strip()) <= 200 or not name.isprintable():
        raise BadInput("A snapshot's name is from 1 to 200 printable characters.")
    with writing():
        snapshot, created = ConfigurationSnapshot.objects.get_or_create(
            name=name.strip(), defaults={"actor": by.username, "knobs": all_knobs()}
        )
    if not created:
        raise Conflict(f"There is already a snapshot named {snapshot.name}.")
    return snapshot


def restore(snapshot: ConfigurationSnapshot, by: User) -> Imported:
    """Put the whole configuration back, and keep what it replaces as a snapshot too."""
    with configuration_change(by, f"Restored the snapshot {snapshot.name}") as outcome:
        replaced = all_knobs()
        not_stored = store(snapshot.knobs)
        warnings = quota_warnings()
        if all_knobs() != replaced:
            name = f"Before restoring {snapshot.name[:150]}, {timezone.localtime():%Y-%m-%d %H:%M:%S.%f}"
            ConfigurationSnapshot.objects.create(name=name, actor=by.username, knobs=replaced)
    return Imported(outcome.diff, not_stored, warnings)
