"""Users' saved templates for the Submit page."""

from __future__ import annotations

from django.db.models import QuerySet

from caraway.errors import BadInput, Conflict, NotFound
from console.remote import forms
from scheduler.db import writing
from scheduler.models import SubmitTemplate, Upload, User
from scheduler.submit import uploads

FIELDS = (
    "mode", "name", "command", "directory", "requirements", "cpus", "memory", "disk", "gpus", "count",
    "values", "group", "limits", "text", "pool", *forms.FIELDS,
)  # fmt: skip
"""A start time belongs to one submission, and is not kept."""
MAX_NAME = 100
MAX_TEMPLATES = 100
MAX_TEXT = 1_000_000


class NameTaken(Conflict):
    """The user has a template of that name, and has not asked to replace it."""


def templates_of(user: User) -> QuerySet[SubmitTemplate]:
    return SubmitTemplate.objects.filter(owner=user).order_by("name")


def find(user: User, key: int) -> SubmitTemplate:
    for template in templates_of(user).filter(id=key):
        return template
    raise NotFound(f"You have no template {key}.")


def upload_of(template: SubmitTemplate) -> Upload | None:
    """The files that the template keeps."""
    return Upload.objects.filter(template=template).first()


def copy_files(template: SubmitTemplate) -> Upload:
    """A new upload with the template's files, for a submission to take."""
    kept = upload_of(template)
    return uploads.duplicate(template.owner, kept) if kept else uploads.begin(template.owner)


def save(
    user: User,
    name: str,
    fields: dict[str, str],
    upload: Upload | None = None,
    *,
    replace: bool = False,
    keep_files: bool = False,
) -> SubmitTemplate:
    """Save the fields, and a copy of the upload's files, under a name.

    With `keep_files`, the files of a template that is replaced stay.
    """
    name = name.strip()
    _check_contents(name, fields)
    _check_room(user, name, replace)  # before the work of copying, and again under the lock
    copy = uploads.duplicate(user, upload) if upload and uploads.names(upload) else None
    try:
        with writing():
            _check_room(user, name, replace)
            template, _ = SubmitTemplate.objects.update_or_create(
                owner=user, name=name, defaults={"fields": fields}
            )
            replaced = None if keep_files else _detach_upload(template)
            if copy:
                Upload.objects.filter(id=copy.id).update(template=template)
    except Conflict:
        if copy:
            uploads.discard(copy)
        raise
    if replaced:
        uploads.discard(replaced)
    return template


def delete(template: SubmitTemplate) -> None:
    with writing():
        upload = _detach_upload(template)
        template.delete()
    if upload:
        uploads.discard(upload)


def _detach_upload(template: SubmitTemplate) -> Upload | None:
    """Leave the template's upload unused, to be discarded once the writer's lock is free."""
    upload = upload_of(template)
    Upload.objects.filter(template=template).update(template=None)
    return upload


def _check_contents(name: str, fields: dict[str, str]) -> None:
    text = "".join(fields.values())
    if not 0 < len(name) <= MAX_NAME or not name.isprintable():
        raise BadInput(f"A template needs a name of one line, with at most {MAX_NAME} characters.")
    if unknown := fields.keys() - FIELDS:
        raise BadInput(f"A template has no field {min(unknown)[:40]!r}. It has {', '.join(FIELDS)}.")
    if len(text) > MAX_TEXT or "\0" in text:
        raise BadInput(f"A template must be text of at most {MAX_TEXT:,} characters.")


def _check_room(user: User, name: str, replace: bool) -> None:
    names = set(templates_of(user).values_list("name", flat=True))
    if name in names and not replace:
        raise NameTaken(f"You have a template named {name}.")
    if len(names - {name}) >= MAX_TEMPLATES:
        raise Conflict(f"You have {MAX_TEMPLATES} templates, which is the limit. Delete one first.")
