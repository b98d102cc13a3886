"""Users' webhooks. No page shows a signing secret, or an address's path, which is often a secret too."""

from __future__ import annotations

from urllib.parse import urlsplit

from django.contrib import admin
from django.http import HttpRequest

from console.common.admin.base import RecordAdmin
from console.common.admin.site import site
from scheduler.models import Webhook


@admin.register(Webhook, site=site)
class WebhookAdmin(RecordAdmin):
    list_display = fields = ["owner", "host"]  # type: ignore[assignment]
    list_select_related = ["owner"]

    def host(self, webhook: Webhook) -> str:
        return urlsplit(webhook.url).netloc

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        """A filter such as ?secret__startswith= would give the secret away letter by letter."""
        return lookup == "pk__lt"
