"""The configuration as a whole: its changes, its snapshots, and import and export."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.loader import render_to_string
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html
from django.utils.http import content_disposition_header
from django.utils.text import slugify

from caraway.errors import BadInput
from caraway.language.config.reader import MAX_CHARACTERS
from caraway.language.text_files import stream_text
from console.common.admin.base import EditingAdmin, RecordAdmin, preformatted, readable
from console.common.admin.config_forms import SourceField, has_seen, warn
from console.common.admin.site import admin_of, site
from console.common.text import first_few
from scheduler.config.export import all_knobs, as_text
from scheduler.db import writing
from scheduler.models import ConfigurationChange, ConfigurationSnapshot
from scheduler.operations.config import snapshots
from scheduler.operations.config.imports import Imported, import_text
from scheduler.operations.config.preview import preview_change

_LINES_IN_LIST = 6


def _download(configuration: Mapping[str, str], name: str) -> HttpResponse:
    headers = {"Content-Disposition": content_disposition_header(True, f"{name}.conf")}
    return HttpResponse(as_text(configuration), content_type="text/plain; charset=utf-8", headers=headers)


def _report_and_redirect(request: HttpRequest, result: Imported, done: str) -> HttpResponse:
    messages.success(request, done if result.diff else "Nothing was changed.")
    if result.ignored:
        messages.warning(request, f"Ignored: {first_few(result.ignored, 50)}.")
    warn(request, result.warnings)
    return redirect("admin:scheduler_configurationchange_changelist")


class ImportForm(forms.Form):
    text = SourceField(
        required=False,
        strip=False,  # so that lines keep their numbers
        widget=forms.Textarea({"class": "source", "rows": 12, "spellcheck": "false"}),
        help_text="HTCondor's configuration syntax, with macros, conditions and templates.",
    )
    file = forms.FileField(label="Or a file", required=False, help_text="It takes the place of the text.")
    replace = forms.BooleanField(
        label="Replace everything",
        required=False,
        help_text="Otherwise the text is read after the present configuration.",
    )

    def clean(self) -> dict[str, Any]:
        values = self.cleaned_data
        if file := values.get("file"):
            if file.size > MAX_CHARACTERS:
                raise forms.ValidationError({"file": f"A file may hold at most {MAX_CHARACTERS:,} bytes."})
            try:
                values["text"] = stream_text(file, file.name, comment_marks=("#",))
            except BadInput as error:
                raise forms.ValidationError({"file": str(error)}) from None
            # A browser sends a file only once, so the page with the preview has to carry its text
            self.data = dict(self.data.items()) | {"text": values["text"]}
        if not self.errors and not values["text"].strip():
            raise forms.ValidationError({"text": "Paste some configuration, or choose a file."})
        return values


@site.page("import/", "import")
def import_configuration(request: HttpRequest) -> HttpResponse:
    form = ImportForm(request.POST or None, request.FILES or None, label_suffix="")
    user = admin_of(request)
    preview = None

    def apply() -> Imported:
        return import_text(form.cleaned_data["text"], user, replace=form.cleaned_data["replace"])

    if form.is_valid():
        try:
            with writing():  # so that nothing changes between the preview and the import
                preview = preview_change(user, apply)
                if has_seen(request, preview):
                    return _report_and_redirect(request, apply(), "Imported the configuration.")
        except BadInput as error:
            form.add_error("text", str(error))
    context = {"form": form, "preview": preview}
    return site.render(request, "config/admin/import.html", "Import and export", context)


@site.page("export/", "export")
def export_configuration(request: HttpRequest) -> HttpResponse:
    return _download(all_knobs(), "caraway")


@admin.register(ConfigurationChange, site=site)
class ChangeAdmin(RecordAdmin):
    list_display = [readable(ConfigurationChange, "at"), "actor", "summary", "first_lines"]
    search_fields = ["summary", "diff", "actor"]
    search_help_text = "A knob, a group or a user."

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return [readable(ConfigurationChange, "at"), "actor", "summary", "lines"]

    @admin.display(description="diff")
    def lines(self, change: ConfigurationChange, most: int | None = None) -> str:
        lines = change.diff.splitlines()
        shown = lines[:most]
        return render_to_string("admin/_diff.html", {"lines": shown, "more": len(lines) - len(shown)})

    @admin.display(description="diff")
    def first_lines(self, change: ConfigurationChange) -> str:
        return self.lines(change, _LINES_IN_LIST)


@admin.register(ConfigurationSnapshot, site=site)
class SnapshotAdmin(EditingAdmin):
    introduction = "A snapshot is a named copy of the whole configuration, which can be restored."
    list_display = ["name", readable(ConfigurationSnapshot, "at"), "actor", "use"]
    search_fields = ["name"]

    def get_urls(self) -> list[URLPattern]:
        return [
            path("<int:key>/restore/", site.admin_view(self.restore), name="restore_snapshot"),
            path("<int:key>/download/", site.admin_view(self.download), name="download_snapshot"),
            *super().get_urls(),
        ]

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return [*self.list_display, "configuration"] if obj else ["name"]

    def save_model(self, request: HttpRequest, obj: ConfigurationSnapshot, form: Any, change: bool) -> None:
        obj.pk = snapshots.take(obj.name, admin_of(request)).pk

    def configuration(self, snapshot: ConfigurationSnapshot) -> str:
        return preformatted(as_text(snapshot.knobs))

    def use(self, snapshot: ConfigurationSnapshot) -> str:
        urls = (reverse(f"admin:{verb}_snapshot", args=[snapshot.pk]) for verb in ("restore", "download"))
        return format_html('<a href="{}">Restore</a> \N{MIDDLE DOT} <a href="{}">Download</a>', *urls)

    def download(self, request: HttpRequest, key: int) -> HttpResponse:
        snapshot = get_object_or_404(ConfigurationSnapshot, pk=key)
        return _download(snapshot.knobs, slugify(snapshot.name) or "snapshot")

    def restore(self, request: HttpRequest, key: int) -> HttpResponse:
        snapshot = get_object_or_404(ConfigurationSnapshot, pk=key)
        user = admin_of(request)
        restore = partial(snapshots.restore, snapshot, user)
        with writing():  # so that nothing changes between the preview and the restoring
            preview = preview_change(user, restore)
            if has_seen(request, preview):
                return _report_and_redirect(request, restore(), f"Restored {snapshot.name}.")
        context = {"preview": preview, "opts": self.opts}
        return site.render(request, "config/admin/restore.html", f"Restore {snapshot.name}", context)
