"""The pool's configuration, as knobs in HTCondor's syntax: the same that the admin site edits."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from ninja import Body, Router, Status

from caraway.errors import NotFound
from console.common.rest.auth import ApiRequest
from console.common.rest.wire import Input, Key, Limit, Moment, Next, Output, page_of
from scheduler.accounts import access
from scheduler.config.export import all_knobs, as_text, value_of
from scheduler.models import ConfigurationChange, ConfigurationSnapshot
from scheduler.operations.config import snapshots
from scheduler.operations.config.imports import Imported, import_text, set_knobs
from scheduler.operations.config.preview import preview_change

router = Router(tags=["Configuration"])

FROM_NEWEST = 2**53 - 1


class Knob(Output):
    name: str
    value: str
    """With its macros expanded, or its default."""


class Configuration(Output):
    knobs: dict[str, str]
    """All that is set, with macros unexpanded."""
    text: str
    """The same as a configuration file."""


class NewValue(Input):
    value: str


class Rehearsable(Input):
    dry_run: bool = False
    """Change nothing, and say what the change would do."""


class NewValues(Rehearsable):
    knobs: dict[str, str | None]
    """Null takes a knob out."""


class ConfigurationText(Rehearsable):
    text: str
    replace: bool = False
    """Take out everything that the text does not set."""


class ShareChange(Output):
    group: str
    demand: float
    quota_before: float
    quota_after: float
    share_before: float
    share_after: float


class RuleEffect(Output):
    rule: str
    count: int
    """Jobs in the queue that it would act on."""
    examined: int
    whole: bool
    """False if there was no time to examine every job that it applies to."""
    examples: list[tuple[str, str]]
    """Each is a job's id and its owner."""


class ConfigurationOutcome(Output):
    diff: str
    ignored: list[str]
    warnings: list[str]
    shares: list[ShareChange] = []
    """In a dry run that changes quotas."""
    rule_effects: list[RuleEffect] = []
    """In a dry run that adds or changes site rules."""


class RecordedChange(Output):
    id: int
    at: Moment
    actor: str
    summary: str
    diff: str


class RecordedChanges(Output):
    changes: list[RecordedChange]
    next: Next


class NewSnapshot(Input):
    name: str


class SnapshotSummary(Output):
    id: int
    name: str
    at: Moment
    actor: str


class WholeSnapshot(SnapshotSummary):
    knobs: dict[str, str]


class Snapshots(Output):
    snapshots: list[SnapshotSummary]
    next: Next


def _apply_or_preview(
    request: ApiRequest, body: Rehearsable, change: Callable[[], Imported]
) -> dict[str, Any]:
    if not body.dry_run:
        return asdict(change())
    preview = preview_change(request.user, change)
    return asdict(preview.result) | {"shares": preview.shares, "rule_effects": preview.rule_effects}


def _find_snapshot(request: ApiRequest, key: int) -> ConfigurationSnapshot:
    access.require_admin(request.user)
    for snapshot in ConfigurationSnapshot.objects.filter(id=key):
        return snapshot
    raise NotFound(f"There is no snapshot {key}.")


@router.get("/config/{name}", response=Knob)
def get_knob(request: ApiRequest, name: str) -> Knob:
    """Any user may ask for one knob, as with condor_config_val. All else here is for admins."""
    return Knob(name=name, value=value_of(name))


@router.put("/config/{name}", response=ConfigurationOutcome)
def set_knob(request: ApiRequest, name: str, body: NewValue) -> Imported:
    return set_knobs({name: body.value}, request.user)


@router.delete("/config/{name}", response=ConfigurationOutcome)
def unset_knob(request: ApiRequest, name: str) -> Imported:
    return set_knobs({name: None}, request.user)


@router.get("/configuration", response=Configuration)
def export_configuration(request: ApiRequest) -> Configuration:
    access.require_admin(request.user)
    knobs = all_knobs()
    return Configuration(knobs=knobs, text=as_text(knobs))


@router.patch("/configuration", response=ConfigurationOutcome)
def change_configuration(request: ApiRequest, body: NewValues) -> dict[str, Any]:
    return _apply_or_preview(request, body, lambda: set_knobs(body.knobs, request.user))


@router.post("/configuration/import", response=ConfigurationOutcome)
def import_configuration(request: ApiRequest, body: ConfigurationText) -> dict[str, Any]:
    return _apply_or_preview(
        request, body, lambda: import_text(body.text, request.user, replace=body.replace)
    )


@router.get("/configuration/changes", response=RecordedChanges)
def list_configuration_changes(
    request: ApiRequest, limit: Limit = 100, cursor: Key = FROM_NEWEST
) -> dict[str, Any]:
    access.require_admin(request.user)
    changes, next_cursor = page_of(
        ConfigurationChange.objects.filter(id__lt=cursor).defer("file_knobs"), limit
    )
    return {"changes": changes, "next": next_cursor}


@router.get("/configuration/snapshots", response=Snapshots)
def list_snapshots(request: ApiRequest, limit: Limit = 100, cursor: Key = FROM_NEWEST) -> dict[str, Any]:
    access.require_admin(request.user)
    found, next_cursor = page_of(ConfigurationSnapshot.objects.filter(id__lt=cursor).defer("knobs"), limit)
    return {"snapshots": found, "next": next_cursor}


@router.post("/configuration/snapshots", response={201: SnapshotSummary})
def take_snapshot(request: ApiRequest, body: NewSnapshot) -> Status[ConfigurationSnapshot]:
    return Status(201, snapshots.take(body.name, request.user))


@router.get("/configuration/snapshots/{snapshot_id}", response=WholeSnapshot)
def get_snapshot(request: ApiRequest, snapshot_id: Key) -> ConfigurationSnapshot:
    return _find_snapshot(request, snapshot_id)


@router.delete("/configuration/snapshots/{snapshot_id}", response={204: None})
def delete_snapshot(request: ApiRequest, snapshot_id: Key) -> Status[None]:
    _find_snapshot(request, snapshot_id).delete()
    return Status(204, None)


@router.post("/configuration/snapshots/{snapshot_id}/restore", response=ConfigurationOutcome)
def restore_snapshot(
    request: ApiRequest,
    snapshot_id: Key,
    body: Body[Rehearsable] = Rehearsable(),  # noqa: B008
) -> dict[str, Any]:
    snapshot = _find_snapshot(request, snapshot_id)
    return _apply_or_preview(request, body, lambda: snapshots.restore(snapshot, request.user))
