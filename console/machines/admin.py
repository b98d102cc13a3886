"""Machines, with their tags and tokens, and their slots, in the admin site."""

from __future__ import annotations

from functools import partial
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.html import format_html

from caraway.language.prose import counted
from console.common.admin.base import OwnsRecords, RecordAdmin, readable
from console.common.admin.config_forms import ConfigurationAdmin, ConfigurationForm
from console.common.admin.site import admin_of, site
from console.machines.invitations import join_command
from scheduler import signals
from scheduler.execution import registration, slot_layout
from scheduler.models import Machine, MachineTag, Slot, Token
from scheduler.operations.config.changes import configuration_change

_ADMIN_SET_FIELDS = ["file_system_domain", "is_access_point"]


class MachineForm(ConfigurationForm):
    tags = forms.ModelMultipleChoiceField(
        MachineTag.objects.all(),
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="Named sets of attributes and policy.",
    )

    class Meta:
        error_messages = {"name": {"invalid": "A machine's name is made of letters, digits, dots, - and _."}}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk:
            self.initial["tags"] = list(self.instance.tags.all())

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        if Machine.objects.exclude_removed().filter(name__iexact=name).exists():
            raise forms.ValidationError(f"There is already a machine named {name}.")
        return name

    def validate_unique(self) -> None:
        """Leave it to `clean_name`, since a removed machine's name may be taken."""

    def write(self, row: Machine) -> None:
        if row.pk:
            row.save(update_fields=_ADMIN_SET_FIELDS)  # its agent sets the others
        else:
            registration.replace_namesake(row)
            row.save()
        row.tags.set(self.cleaned_data["tags"])
        slot_layout.apply_layout(row)
        signals.announce(signals.MACHINES)
        signals.wake(signals.NEGOTIATE)


def show_join_command(request: HttpRequest, token: Token, secret: str) -> HttpResponse:
    """The page that shows a machine's new token, once, in the command that starts its agent."""
    command = join_command(request.build_absolute_uri("/"), secret)
    context = {"opts": Token._meta, "token": token, "secret": secret, "command": command}
    return site.render(request, "machines/admin/join.html", f"A token for {token.machine}", context)


def _change_tag(
    tag: MachineTag, add: bool, _: Any, request: HttpRequest, machines: QuerySet[Machine]
) -> None:
    selected = list(machines)
    count = counted(len(selected), "machine")
    summary = f"Put the tag {tag} on {count}" if add else f"Took the tag {tag} off {count}"
    with configuration_change(admin_of(request), summary):
        if add:
            tag.machines.add(*selected)
        else:
            tag.machines.remove(*selected)
    messages.success(request, f"{summary}.")


@admin.register(Machine, site=site)
class MachineAdmin(OwnsRecords, ConfigurationAdmin):
    introduction = (
        "Adding a machine gives you the token and the command with which its agent joins. One that has run "
        "jobs cannot be deleted: remove it on its page under Machines, which keeps their history."
    )
    form = MachineForm
    list_display = [
        "name",
        "status",
        "access_point",
        "domain",
        "tag_names",
        readable(Machine, "last_contact"),
    ]
    list_filter = ["tags"]
    search_fields = ["name", "file_system_domain"]
    ordering = ["name"]
    _REPORTED = ["slots", "its_tokens", "version", *map(partial(readable, Machine), ("hardware", "accounts"))]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Machine]:
        return super().get_queryset(request).prefetch_related("tags")

    def get_fieldsets(self, request: HttpRequest, obj: Machine | None = None) -> Any:
        edited = (None, {"fields": ["name", *_ADMIN_SET_FIELDS, "tags"]})
        return [edited, ("Now", {"fields": ["status", *self._REPORTED]})] if obj else [edited]

    def get_readonly_fields(self, request: HttpRequest, obj: Machine | None = None) -> Any:
        return ["name", "status", *self._REPORTED] if obj else []

    def get_actions(self, request: HttpRequest) -> dict[str, Any]:
        """Two actions for each tag: one adds it to the selected machines, and one removes it."""
        actions = {}
        for tag in MachineTag.objects.all():
            for add, verb in ((True, "Add"), (False, "Remove")):
                key = f"{verb.lower()}_{tag.pk}"
                actions[key] = (partial(_change_tag, tag, add), key, f"{verb} the tag {tag}")
        return actions

    def status(self, machine: Machine) -> str:
        if machine.removed_at:
            return "Removed"
        if not machine.hardware:
            return "Never joined"
        return machine.get_mode_display() if machine.connected else "Not connected"

    def access_point(self, machine: Machine) -> str:
        return "Yes" if machine.is_access_point else "No"

    @admin.display(description="tags")
    def tag_names(self, machine: Machine) -> str:
        return ", ".join(tag.name for tag in machine.tags.all())

    def slots(self, machine: Machine) -> str:
        if problem := slot_layout.SlotConfig.load().error_for(machine):
            return f"None. {problem}"
        return str(machine.slots.filter(retired=False).count())

    @admin.display(description="tokens")
    def its_tokens(self, machine: Machine) -> str:
        return format_html(
            '<a href="{0}?machine__id__exact={1}">{2} usable</a> \N{MIDDLE DOT} '
            '<a href="{3}?machine={1}&name=agent">Make another</a>',
            reverse("admin:scheduler_token_changelist"),
            machine.pk,
            Token.objects.usable().filter(machine=machine).count(),
            reverse("admin:scheduler_token_add"),
        )

    def response_add(
        self, request: HttpRequest, obj: Any, post_url_continue: str | None = None
    ) -> HttpResponse:
        token, secret = Token.objects.issue(name="agent", machine=obj)
        return show_join_command(request, token, secret)

    def has_delete_permission(self, request: HttpRequest, obj: Machine | None = None) -> bool:
        return obj is None or not obj.connected


@admin.register(Slot, site=site)
class SlotAdmin(RecordAdmin):
    list_display = ["name", "partitionable", "cpus", "memory_mb", "disk_kb", "retired"]
    list_filter = ["retired", "partitionable"]
    list_select_related = ["machine"]
    search_fields = ["machine__name"]
    search_help_text = "Part of a machine's name."
