"""Forms that change the configuration. Each is previewed first, and shows its effects before it is kept."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.admin import actions as django_actions
from django.core.exceptions import ValidationError
from django.db import models
from django.http import HttpRequest
from django.utils.text import normalize_newlines

from caraway.errors import BadInput, Conflict
from console.common.admin.base import EditingAdmin
from console.common.admin.site import admin_of
from scheduler.db import writing
from scheduler.operations.config.changes import configuration_change
from scheduler.operations.config.preview import ChangePreview, preview_change


def has_seen(request: HttpRequest, preview: ChangePreview[Any]) -> bool:
    """Whether the form comes from a page that previewed exactly this change."""
    return request.POST.get("previewed") == preview.digest


def must_see(request: HttpRequest, preview: ChangePreview[Any]) -> bool:
    """Whether this change has yet to be previewed: it has effects, or is not the one that was previewed."""
    wants_preview = preview.has_effects or bool(request.POST.get("previewed"))
    return wants_preview and not has_seen(request, preview)


def warn(request: HttpRequest, warnings: Iterable[str]) -> None:
    for warning in warnings:
        messages.warning(request, warning)


class SourceField(forms.CharField):
    """A text area for expressions and configuration. It turns the CRLF that browsers send into LF."""

    widget = forms.Textarea(attrs={"class": "source", "rows": 3, "spellcheck": "false"})

    def to_python(self, value: Any) -> str:
        return normalize_newlines(super().to_python(value) or "")


class ConfigurationForm(forms.ModelForm[Any]):
    """A form that is valid only once the admin has seen a preview of its effects, if it has any."""

    request: HttpRequest
    pending_preview: ChangePreview[Any] | None = None

    def write(self, row: Any) -> None:
        """Save the form's row, or a copy of it. May raise BadInput."""
        row.save()
        for name, field in self.fields.items():
            if isinstance(field, forms.ModelMultipleChoiceField):
                getattr(row, name).set(self.cleaned_data[name])

    def is_valid(self) -> bool:
        """False, with no errors, while the admin has yet to see what the change would do."""
        if not super().is_valid():
            return False
        try:
            preview = preview_change(admin_of(self.request), lambda: self.write(copy.copy(self.instance)))
        except BadInput as error:
            self.add_error(None, str(error))
        except ValidationError as error:
            self.add_error(None, ValidationError(error.messages))
        else:
            if must_see(self.request, preview):
                self.pending_preview = preview
        return not self.errors and self.pending_preview is None


def _require_preview(request: HttpRequest, delete: Callable[[], object]) -> None:
    if must_see(request, preview_change(admin_of(request), delete)):
        raise Conflict("Nothing was deleted, since what that would do is not what was previewed. Try again.")


class ConfigurationAdmin(EditingAdmin):
    """For a model that is part of the configuration. Each change is previewed, and recorded in history."""

    form: type[ConfigurationForm] = ConfigurationForm
    actions: Any = ["delete_selected"]

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if isinstance(db_field, models.TextField):
            return db_field.formfield(form_class=SourceField, widget=SourceField.widget)
        return super().formfield_for_dbfield(db_field, request, **kwargs)

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form: Any = super().get_form(request, obj, change, **kwargs)  # a new class each time
        form.request = request
        return form

    def _summary(self, verb: str, *rows: Any) -> str:
        noun = self.opts.verbose_name if len(rows) == 1 else self.opts.verbose_name_plural
        return f"{verb} the {noun} {', '.join(map(str, rows))}"

    def save_model(self, request: HttpRequest, obj: Any, form: ConfigurationForm, change: bool) -> None:
        with configuration_change(admin_of(request), self._summary("Changed" if change else "Added", obj)):
            form.write(obj)
        warn(request, self.warnings(obj))

    def save_related(self, *args: Any, **kwargs: Any) -> None:
        """Do nothing: the form's `write` has saved the relations, as part of the same change."""

    def warnings(self, row: Any) -> list[str]:
        """What an admin should know about the row that they have just saved."""
        return []

    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        _require_preview(request, copy.copy(obj).delete)
        with configuration_change(admin_of(request), self._summary("Deleted", obj)):
            obj.delete()

    def delete_queryset(self, request: HttpRequest, queryset: models.QuerySet[Any]) -> None:
        _require_preview(request, queryset.all().delete)
        with configuration_change(admin_of(request), self._summary("Deleted", *queryset)):
            queryset.delete()

    @admin.action(permissions=["delete"], description="Delete selected %(verbose_name_plural)s")
    def delete_selected(self, request: HttpRequest, rows: models.QuerySet[Any]) -> Any:
        """Django's action, with a preview on the page that asks for confirmation."""
        with writing():
            page: Any = django_actions.delete_selected(self, request, rows)
        if page:
            page.context_data["preview"] = preview_change(admin_of(request), rows.all().delete)
        return page

    def render_delete_form(self, request: HttpRequest, context: dict[str, Any]) -> Any:
        if not context["protected"]:
            context["preview"] = preview_change(admin_of(request), copy.copy(context["object"]).delete)
        return super().render_delete_form(request, context)
