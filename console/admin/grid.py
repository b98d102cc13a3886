"""Attached HTCondor pools, and the records of grid jobs. No page here shows a key."""

from __future__ import annotations

from django.contrib import admin

from console.admin.base import RecordAdmin, readable
from console.admin.site import site
from scheduler.models import Keyring


@admin.register(Keyring, site=site)
class KeyringAdmin(RecordAdmin):
    list_display = fields = ["__str__", "owner", readable(Keyring, "saved_at")]  # type: ignore[assignment,list-item]
