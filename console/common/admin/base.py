"""What the admins of all models share: lists that stay quick, and values shown as people read them."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from typing import Any

from django import forms
from django.contrib import admin
from django.core.paginator import Paginator
from django.db import models
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html
from django.utils.text import capfirst

from caraway.errors import BadInput, CarawayError
from console.common.admin import menu
from console.common.admin.stale_forms import keeping_newer_values
from console.common.text import exact, local
from scheduler.db import writing

_TIME_FIELDS = ("at", "deadline", "last_contact", "not_before", "handover_until", "no_prefetch_until")
_CHOOSE = "Choose\N{HORIZONTAL ELLIPSIS}"

Column = Callable[[Any], Any]


@contextmanager
def as_form_error() -> Iterator[None]:
    """Raise a BadInput as the ValidationError that Django expects from a form's `clean`."""
    try:
        yield
    except BadInput as error:
        raise forms.ValidationError(str(error)) from None


def moment(seconds: float | None) -> str | None:
    """A timestamp as a date and time in the viewer's time zone."""
    return exact(local(seconds)) if seconds else None


def preformatted(text: str) -> str:
    return format_html("<pre>{}</pre>", text)


def _date_and_time(at: datetime | None) -> str | None:
    return moment(at.timestamp()) if at else None


def _yes_or_no(flag: bool | None) -> str | None:
    return {True: "Yes", False: "No", None: None}[flag]


def _json_text(value: Any) -> str | None:
    if not value:
        return None
    if isinstance(value, dict) and all(isinstance(text, str) for text in value.values()):
        return preformatted("\n".join(f"{name} = {text}" for name, text in value.items()))
    return preformatted(json.dumps(value, indent=2, ensure_ascii=False))


def readable(model: type[models.Model], name: str) -> str | Column:
    """A column for a list or a read-only form. Times, flags and JSON are formatted, and nothing else."""
    field = model._meta.get_field(name)
    show: Column
    if isinstance(field, models.JSONField):
        show = _json_text
    elif isinstance(field, models.FloatField) and (name.endswith("_at") or name in _TIME_FIELDS):
        show = moment
    elif isinstance(field, models.DateTimeField):
        show = _date_and_time
    elif isinstance(field, models.BooleanField):
        show = _yes_or_no
    else:
        return name

    def column(row: models.Model) -> Any:
        return show(getattr(row, name)) or "\N{EN DASH}"

    column.__name__ = f"shown_{name}"
    return admin.display(description="when" if name == "at" else field.verbose_name)(column)


class _UncountedPaginator(Paginator[Any]):
    """Counts only far enough to tell whether there is a second page. Later pages are reached by id."""

    @cached_property
    def count(self) -> int:
        return len(self.object_list.values_list("pk")[: self.per_page + 1])  # type: ignore[attr-defined]


class ListedAdmin(admin.ModelAdmin[Any]):
    """The base of every model's admin. `introduction` is shown above its list."""

    introduction = ""
    show_facets = admin.ShowFacets.NEVER

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        task, entry = menu.locate(request.path)
        title = entry.label if task else capfirst(self.opts.verbose_name_plural)
        return super().changelist_view(request, {"title": title, "introduction": self.introduction})

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        """Use plain widgets, since a row added in one of Django's popups would skip its preview."""
        if isinstance(db_field, models.ManyToManyField):
            return db_field.formfield(widget=forms.CheckboxSelectMultiple)
        if isinstance(db_field, models.ForeignKey):
            kwargs["empty_label"] = "None" if db_field.blank else _CHOOSE
        elif db_field.choices and not db_field.has_default():
            kwargs["choices"] = db_field.get_choices(blank_choice=[("", _CHOOSE)])
        return db_field.formfield(**kwargs)

    def get_action_choices(self, request: HttpRequest, default_choices: Any = None) -> Any:
        return super().get_action_choices(request, [("", _CHOOSE)])


class RecordAdmin(ListedAdmin):
    """A read-only list, newest first, of rows that only the scheduler writes. There may be millions."""

    paginator = _UncountedPaginator
    list_max_show_all = 0
    show_full_result_count = False
    sortable_by = ()
    ordering = ["-pk"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return self.fields or [readable(self.model, field.name) for field in self.opts.fields]

    def get_list_display(self, request: HttpRequest) -> Any:
        if tuple(self.list_display) != ("__str__",):
            return self.list_display
        own = [field for field in self.opts.fields if not field.is_relation]
        simple = [field for field in own if not isinstance(field, models.JSONField)]
        return [readable(self.model, field.name) for field in simple[:7]]

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        response: Any = super().changelist_view(request)
        change_list = getattr(response, "context_data", {}).get("cl")
        if change_list and change_list.multi_page:
            last = list(change_list.result_list)[-1]
            response.context_data["older"] = change_list.get_query_string({"pk__lt": last.pk})
        return response


class _DeletingAdmin(ListedAdmin):
    """Takes the writer's lock before Django opens its transaction: the other order can deadlock."""

    def delete_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if request.method != "POST":
            return super().delete_view(request, *args, **kwargs)
        with writing():
            return super().delete_view(request, *args, **kwargs)


def _with_error(form: Any, cause: str) -> Any:
    """A subclass of the form class that is never valid, and gives this cause."""

    class Refused(form):  # type: ignore[misc]
        def full_clean(self) -> None:
            super().full_clean()
            self.add_error(None, cause)

    return Refused


class EditingAdmin(_DeletingAdmin):
    """For rows that an admin edits. Saving takes the writer's lock first, and keeps others' changes."""

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form = super().get_form(request, obj, change=change, **kwargs)
        if refusal := vars(request).get("refusal"):
            form = _with_error(form, str(refusal))
        return keeping_newer_values(form) if obj else form

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if request.method != "POST":
            return super().changeform_view(request, *args, **kwargs)
        try:
            with writing():
                return super().changeform_view(request, *args, **kwargs)
        except CarawayError as error:  # the form was valid, and saving it was refused: show it again as typed
            vars(request)["refusal"] = error
            return super().changeform_view(request, *args, **kwargs)


class OwnsRecords(_DeletingAdmin):
    """For users and machines, which cannot be deleted while jobs or runs refer to them.

    Django would load every such row, perhaps a million, to list them. This names only their kinds.
    """

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        protected = [
            f"Its {relation.field.model._meta.verbose_name_plural}"
            for relation in self.opts.get_fields(include_hidden=True)
            if isinstance(relation, models.ManyToOneRel)
            and relation.on_delete is models.PROTECT
            and relation.field.model._base_manager.filter(**{f"{relation.field.name}__in": objs}).exists()
        ]
        return [], {}, set(), protected
