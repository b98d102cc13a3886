"""The admin site. Each module registers its models, and any that is left over is shown read-only."""

from django.apps import apps

from console.common.admin.base import RecordAdmin
from console.common.admin.site import site

for model in apps.get_app_config("scheduler").get_models():
    if not site.is_registered(model):
        site.register(model, RecordAdmin)

__all__ = ["site"]
