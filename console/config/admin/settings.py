"""The catalogue's knobs, in a form for each section, and the plain list of all that is set."""

from __future__ import annotations

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.html import format_html

from caraway.errors import BadInput
from console.common.admin import menu
from console.common.admin.config_forms import (
    ConfigurationAdmin,
    ConfigurationForm,
    SourceField,
    must_see,
    warn,
)
from console.common.admin.site import admin_of, site
from scheduler.config.catalogue import FAMILIES, KNOBS, Kind, Knob, Section, describe
from scheduler.config.checks import unused_settings
from scheduler.config.stored import stored_settings
from scheduler.config.translation import table_of
from scheduler.config.values import KnobError
from scheduler.db import writing
from scheduler.models import Setting
from scheduler.operations.config.imports import set_knobs
from scheduler.operations.config.preview import preview_change


def _field(knob: Knob, value: str) -> forms.Field:
    widget: forms.Widget
    if knob.kind is Kind.FLAG:
        choices = {"": f"Default ({knob.default})", "true": "true", "false": "false"}
        if value not in choices:  # such as a macro, from an imported file
            choices = {value: value} | choices
        widget = forms.Select(choices=list(choices.items()))
    elif knob.kind is Kind.EXPRESSION or "\n" in value:
        widget = forms.Textarea({"class": "source", "rows": 2, "placeholder": knob.default})
    else:
        widget = forms.TextInput({"class": "source", "placeholder": knob.default})
    # The hidden initial value keeps a page that was open for long from undoing another admin's change.
    return SourceField(
        label=knob.name,
        help_text=knob.help,
        initial=value,
        required=False,
        widget=widget,
        show_hidden_initial=True,
    )


def _section_form(request: HttpRequest, section: Section) -> forms.Form:
    stored = {name.upper(): value for name, value in stored_settings().items()}
    form = forms.Form(request.POST or None, label_suffix="")
    for key, knob in KNOBS.items():
        if knob.section is section:
            form.fields[knob.name] = _field(knob, stored.get(key, ""))
    return form


def _field_at_fault(form: forms.Form, error: BadInput) -> str | None:
    if not isinstance(error, KnobError):
        return None
    return next((name for name in form.fields if name.upper() == error.knob.upper()), None)


@site.page("settings/<slug:name>/", "settings")
def edit_section(request: HttpRequest, name: str) -> HttpResponse:
    section = next((section for section in Section if section.lower() == name), None)
    if section is None:
        raise Http404
    form = _section_form(request, section)
    user = admin_of(request)
    preview = None
    if form.is_valid():
        values = {name: form.cleaned_data[name] or None for name in form.changed_data}
        try:
            with writing():  # so that nothing changes between the preview and the saving
                preview = preview_change(user, lambda: set_knobs(values, user))
                saved = None if must_see(request, preview) else set_knobs(values, user)
        except BadInput as error:
            form.add_error(_field_at_fault(form, error), error.cause)
        else:
            if saved:
                done = f"Saved {', '.join(values)}." if saved.diff else "Nothing was changed."
                messages.success(request, done)
                warn(request, saved.warnings if preview.has_effects else ())
                return redirect(request.path)
    context = {
        "form": form,
        "preview": preview,
        "families": [knob for knob in FAMILIES if knob.section is section],
    }
    _, entry = menu.locate(request.path)
    return site.render(request, "config/admin/settings.html", entry.label, context)


class SettingForm(ConfigurationForm):
    def write(self, row: Setting) -> None:
        if table := table_of(row.name, row.value):
            raise BadInput(f"{row.name} is kept with the {table}. Set it there, or import it.")
        super().write(row)


@admin.register(Setting, site=site)
class SettingAdmin(ConfigurationAdmin):
    introduction = "Everything that is set for the whole pool, with your own macros and machine attributes."
    form = SettingForm
    search_fields = ["name", "value"]

    def get_list_display(self, request: HttpRequest) -> Any:
        unused = unused_settings()

        def value(setting: Setting) -> str:
            return format_html("<code>{}</code>", setting.value)

        def meaning(setting: Setting) -> str:
            if setting.name.upper() in unused:
                return "No effect: Caraway does not read it, and no other setting names it."
            knob = describe(setting.name)
            return knob.help if knob else "Named by another setting."

        return ["name", value, meaning]

    def warnings(self, row: Setting) -> list[str]:
        if row.name.upper() not in unused_settings():
            return []
        return [f"{row.name} has no effect until another setting, such as STARTD_ATTRS, names it."]
