"""The whole configuration as knobs. Exports, snapshots and diffs are all made from this one form."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from caraway.errors import NotFound
from caraway.language.config.reader import format_knob
from caraway.language.values import literal
from scheduler.config.stored import stored_settings
from scheduler.config.values import Knobs, detected
from scheduler.models import AccountingGroup, ConcurrencyLimit, Machine, MachineTag, SiteRule, UserPriority

GROUP_KNOBS = {
    "quota": "GROUP_QUOTA_",
    "fraction": "GROUP_QUOTA_DYNAMIC_",
    "accept_surplus": "GROUP_ACCEPT_SURPLUS_",
    "autoregroup": "GROUP_AUTOREGROUP_",
    "priority_factor": "GROUP_PRIO_FACTOR_",
}
PRIORITY_FIELDS = ("factor", "floor", "ceiling")
SET_DEFAULT = "CONCURRENCY_LIMIT_DEFAULT_"
TAG_TEXTS = ("TAG_SETTINGS_", "TAG_ATTRIBUTES_")  # each machine expands the macros in these for itself

Pairs = Iterator[tuple[str, str]]


def all_knobs() -> dict[str, str]:
    """Everything that an admin has set, by knob name, with macros unexpanded."""
    settings = sorted(stored_settings().items(), key=lambda setting: setting[0].upper())
    literal_text = [*_groups(), *_limits(), *_priorities(), *_rules()]
    escaped = [(name, re.sub(r"(?<!\$)\$(?=[A-Za-z_]*\()", "$(DOLLAR)", text)) for name, text in literal_text]
    return dict([*settings, *escaped, *_tags()])


def as_text(configuration: Mapping[str, str]) -> str:
    return "".join(f"{format_knob(name, text)}\n" for name, text in configuration.items())


def value_of(name: str) -> str:
    """One knob's expanded value, as condor_config_val gives it on the access point."""
    own = _access_point_macros()
    value = Knobs(own | stored_settings()).get(name) or Knobs(own | all_knobs()).get(name)
    if not value:
        raise NotFound(f"Not defined: {name}")
    return value


def _access_point_macros() -> dict[str, str]:
    """The macros that describe the access point. With none, the first machine's."""
    for machine in Machine.objects.order_by("-is_access_point", "id").iterator(20):
        if machine.hardware:
            return detected(machine.name, machine.reported_hardware) | {"FILESYSTEM_DOMAIN": machine.domain}
    return {}


def _format_value(value: float | bool) -> str:
    return literal(value).removesuffix(".0")


def _groups() -> Pairs:
    groups = AccountingGroup.objects.prefetch_related("members")
    if groups:
        yield "GROUP_NAMES", ", ".join(group.name for group in groups)
    for group in groups:
        for field, prefix in GROUP_KNOBS.items():
            if (value := getattr(group, field)) is not None:
                yield prefix + group.name, _format_value(value)
        if group.restricted:
            yield f"GROUP_MEMBERS_ONLY_{group.name}", "true"
        if members := sorted(member.username for member in group.members.all()):
            yield f"GROUP_MEMBERS_{group.name}", ", ".join(members)


def _limits() -> Pairs:
    for limit in ConcurrencyLimit.objects.all():
        name = limit.name.upper()
        yield SET_DEFAULT + name if limit.is_set_default else f"{name}_LIMIT", _format_value(limit.size)


def _priorities() -> Pairs:
    lines = []
    for priority in UserPriority.objects.all():
        values = ((field, getattr(priority, field)) for field in PRIORITY_FIELDS)
        written = (f"{field}={_format_value(value)}" for field, value in values if value is not None)
        lines.append(" ".join([priority.submitter, *written]))
    if lines:
        yield "USER_PRIORITIES", "\n".join(lines)


def _rules() -> Pairs:
    rules = list(SiteRule.objects.all())
    for kind in SiteRule.Kind:
        if names := [rule.name for rule in rules if rule.kind == kind and rule.name]:
            yield f"{SiteRule.family(kind)}_NAMES", ", ".join(names)
    for rule in rules:
        parts = {"": rule.expression, "_REASON": rule.reason, "_SUBCODE": rule.subcode}
        parts["_IS_WARNING"] = "true" if rule.warn_only else ""
        yield from ((rule.knob + suffix, text) for suffix, text in parts.items() if text)


def _tags() -> Pairs:
    for tag in MachineTag.objects.prefetch_related("machines"):
        yield f"TAG_SETTINGS_{tag.name}", tag.settings
        if tag.attributes:
            yield f"TAG_ATTRIBUTES_{tag.name}", tag.attributes
        if machines := sorted(machine.name for machine in tag.machines.all()):
            yield f"TAG_MACHINES_{tag.name}", ", ".join(machines)
