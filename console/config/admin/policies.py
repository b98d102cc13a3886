"""Accounting groups, priorities, limits, site rules and machine tags."""

from __future__ import annotations

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Count, QuerySet
from django.http import HttpRequest
from django.utils.html import format_html

from caraway.language.config.reader import parse_text
from caraway.language.prose import counted
from console.common.admin.base import as_form_error
from console.common.admin.config_forms import ConfigurationAdmin, ConfigurationForm
from console.common.admin.site import site
from scheduler.config.checks import quota_warnings, unused_in_tag
from scheduler.config.translation import check_rule
from scheduler.config.values import BUILT_IN
from scheduler.models import AccountingGroup, ConcurrencyLimit, MachineTag, SiteRule, UserPriority

_FLAG_LABELS = {True: "Yes", False: "No", None: "Default"}


def _yes_no_or_default(knob: str) -> forms.Select:
    return forms.Select(choices=[(None, f"As {knob} says"), (True, "Yes"), (False, "No")])


class GroupForm(ConfigurationForm):
    class Meta:
        widgets = {
            "accept_surplus": _yes_no_or_default("GROUP_ACCEPT_SURPLUS"),
            "autoregroup": _yes_no_or_default("GROUP_AUTOREGROUP"),
        }

    def clean(self) -> dict[str, Any]:
        """The name and the parent both say where the group is. The one that was edited decides."""
        values = self.cleaned_data
        edited = set(self.changed_data)
        prefix, _, leaf = values.get("name", "").rpartition(".")
        parent = values.get("parent")
        if "name" not in edited and "parent" in edited and leaf:
            values["name"] = leaf
        elif prefix and "parent" not in edited:
            values["parent"] = self.instance.parent = None
        elif prefix and parent and prefix.lower() != parent.name.lower():
            self.add_error("parent", f"The name puts this group under {prefix}, and not under {parent}.")
        return values


@admin.register(AccountingGroup, site=site)
class GroupAdmin(ConfigurationAdmin):
    introduction = "Groups divide the pool by quota. A job names one with accounting_group."
    form = GroupForm
    actions = None  # each deletion has its own preview
    list_display = ["name", "share", "surplus", "regroups", "priority_factor", "open_to"]
    search_fields = ["name"]
    fieldsets = [
        (None, {"fields": ["name", "parent"]}),
        ("Share", {"fields": ["quota", "fraction", "accept_surplus", "autoregroup", "priority_factor"]}),
        ("Who may use it", {"fields": ["restricted", "members"]}),
    ]

    @admin.display(description="quota")
    def share(self, group: AccountingGroup) -> str:
        if group.fraction is not None:
            return f"{group.fraction * 100:g}% of {group.name.rpartition('.')[0] or 'the pool'}"
        return counted(group.quota or 0, "core")

    def open_to(self, group: AccountingGroup) -> str:
        return "Members" if any(ancestor.restricted for ancestor in group.lineage) else "Everyone"

    @admin.display(description="accepts surplus")
    def surplus(self, group: AccountingGroup) -> str:
        return _FLAG_LABELS[group.accept_surplus]

    @admin.display(description="autoregroup")
    def regroups(self, group: AccountingGroup) -> str:
        return _FLAG_LABELS[group.autoregroup]

    def warnings(self, row: AccountingGroup) -> list[str]:
        return quota_warnings()


@admin.register(UserPriority, site=site)
class PriorityAdmin(ConfigurationAdmin):
    introduction = "Users who are not listed have their group's factor, or DEFAULT_PRIO_FACTOR."
    list_display = ["submitter", "factor", "floor", "ceiling"]
    search_fields = ["submitter"]


@admin.register(ConcurrencyLimit, site=site)
class LimitAdmin(ConfigurationAdmin):
    introduction = "A limit caps what running jobs hold of something pool-wide, such as a licence."
    list_display = ["limit", "amount"]
    search_fields = ["name"]

    def limit(self, limit: ConcurrencyLimit) -> str:
        return str(limit)

    @admin.display(description="size", ordering="size")
    def amount(self, limit: ConcurrencyLimit) -> str:
        return f"{limit.size:.15g}"


class RuleForm(ConfigurationForm):
    def write(self, row: SiteRule) -> None:
        check_rule(row)
        super().write(row)


@admin.register(SiteRule, site=site)
class RuleAdmin(ConfigurationAdmin):
    introduction = "Rules apply to everyone's jobs. Before one is saved, you see which jobs it would act on."
    form = RuleForm
    list_display = ["rule", "kind", "when", "position"]

    def rule(self, rule: SiteRule) -> str:
        return rule.knob

    @admin.display(description="expression")
    def when(self, rule: SiteRule) -> str:
        return format_html("<code>{}</code>", rule.expression)


class TagForm(ConfigurationForm):
    def _checked_text(self, field: str) -> str:
        text: str = self.cleaned_data[field]
        with as_form_error():
            parse_text(text, BUILT_IN)
        return text

    def clean_attributes(self) -> str:
        return self._checked_text("attributes")

    def clean_settings(self) -> str:
        return self._checked_text("settings")


@admin.register(MachineTag, site=site)
class TagAdmin(ConfigurationAdmin):
    introduction = "A tag gives the same attributes and policy to many machines. Agents need no restart."
    form = TagForm
    list_display = ["name", "says", "machine_count"]
    search_fields = ["name"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[MachineTag]:
        return MachineTag.objects.annotate(tagged=Count("machines")).order_by("name")

    def says(self, tag: MachineTag) -> str:
        return format_html("<pre>{}</pre>", f"{tag.attributes}\n{tag.settings}".strip())

    @admin.display(description="machines", ordering="tagged")
    def machine_count(self, tag: Any) -> int:
        return int(tag.tagged)

    def warnings(self, row: MachineTag) -> list[str]:
        unused = unused_in_tag(row)
        return [f"These settings have no effect on a machine: {', '.join(unused)}."] if unused else []
