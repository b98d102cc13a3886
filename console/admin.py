"""The admin site. Each module registers its models, and any that is left over is shown read-only."""

from django.apps import apps

from console.accounts import admin
from console.common.admin.base import RecordAdmin
from console.common.admin.site import site
from console.config.admin import history, policies, settings
from console.jobs import admin as records
from console.machines import admin as machines
from console.notifications import admin as webhooks
from console.remote import admin as grid
from console.status import admin as standby

for model in apps.get_app_config("scheduler").get_models():
    if not site.is_registered(model):
        site.register(model, RecordAdmin)

__all__ = ["site"]
