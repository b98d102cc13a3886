"""The apps that the Interactive page offers."""

from __future__ import annotations

from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from caraway.language.apps import machine_attribute
from console.common.admin.base import EditingAdmin, readable
from console.common.admin.site import admin_of, site
from scheduler.models import App, Machine
from scheduler.operations.config.changes import configuration_change


@admin.register(App, site=site)
class AppAdmin(EditingAdmin):
    """Saving goes through `configuration_change`, which tells the agents what to look for."""

    introduction = "What users can start on the Interactive page. A change affects only later jobs."
    list_display = ["title", "name", "program", readable(App, "is_offered"), "machines"]
    actions = None
    fieldsets = [
        (None, {"fields": ["title", "name", "description", "is_offered"]}),
        ("Running it", {"fields": ["program", "package", "command"]}),
        ("Reaching it", {"fields": ["listens", "strips_base_path", "secret_header"]}),
        ("Defaults", {"fields": ["cpus", "memory_mb", "gpus", "image"]}),
    ]

    @admin.display(description="machines that have it")
    def machines(self, app: App) -> int:
        machines = Machine.objects.present()
        if app.program:
            machines = machines.filter(
                hardware__capabilities__Apps__attributes__has_key=machine_attribute(app.name)
            )
        return machines.count()

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        with configuration_change(admin_of(request), f"Saved the app {obj.name}"):
            obj.save()

    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        with configuration_change(admin_of(request), f"Deleted the app {obj.name}"):
            obj.delete()
