"""The admin site. Importing a feature's admin.py registers its models, and any left over are read-only."""

from django.apps import apps

import console.accounts.admin
import console.config.admin
import console.interactive.admin
import console.jobs.admin
import console.machines.admin
import console.notifications.admin
import console.remote.admin
import console.status.admin
import console.submissions.admin
import console.tokens.admin  # noqa: F401
from console.common.admin.base import RecordAdmin
from console.common.admin.site import site

for model in apps.get_app_config("scheduler").get_models():
    if not site.is_registered(model):
        site.register(model, RecordAdmin)

__all__ = ["site"]
