"""The admin site. Each feature registers its models, and any that is left over is shown read-only."""

from django.apps import apps

import console.accounts.admin
import console.config.admin.history
import console.config.admin.policies
import console.config.admin.settings
import console.jobs.admin
import console.machines.admin
import console.notifications.admin
import console.remote.admin
import console.status.admin  # noqa: F401
from console.common.admin.base import RecordAdmin
from console.common.admin.site import site

for model in apps.get_app_config("scheduler").get_models():
    if not site.is_registered(model):
        site.register(model, RecordAdmin)

__all__ = ["site"]
