"""Users' saved templates for the Submit page."""

from __future__ import annotations

from django.db.models import QuerySet

from caraway.errors import BadInput, Conflict, NotFound
from console.remote import forms
from scheduler.db import writing
from scheduler.models import SubmitTemplate, User

FIELDS = (
    "mode", "name", "command", "directory", "requirements", "cpus", "memory", "disk", "gpus", "count",
    "values", "group", "limits", "text", "pool", *forms.FIELDS,
)  # fmt: skip
"""A start time and uploaded files belong to one submission, and are not kept."""
MAX_NAME = 100
MAX_TEMPLATES = 100
MAX_TEXT = 1_000_000


def templates_of(user: User) -> QuerySet[SubmitTemplate]:
    return SubmitTemplate.objects.filter(owner=user).order_by("name")


def find(user: User, key: int) -> SubmitTemplate:
    for template in templates_of(user).filter(id=key):
        return template
    raise NotFound(f"You have no template {key}.")


def save(user: User, name: str, fields: dict[str, str]) -> SubmitTemplate:
    """Save the fields under a name, replacing any of the user's templates that has it."""
    name = name.strip()
    text = "".join(fields.values())
    if not 0 < len(name) <= MAX_NAME or not name.isprintable():
        raise BadInput(f"A template needs a name of one line, with at most {MAX_NAME} characters.")
    if unknown := fields.keys() - FIELDS:
        raise BadInput(f"A template has no field {min(unknown)[:40]!r}. It has {', '.join(FIELDS)}.")
    if len(text) > MAX_TEXT or "\0" in text:
        raise BadInput(f"A template must be text of at most {MAX_TEXT:,} characters.")
    with writing():
        if templates_of(user).exclude(name=name).count() >= MAX_TEMPLATES:
            raise Conflict(f"You have {MAX_TEMPLATES} templates, which is the limit. Delete one first.")
        return SubmitTemplate.objects.update_or_create(owner=user, name=name, defaults={"fields": fields})[0]
