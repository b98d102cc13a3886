"""Stores a set of knobs in the configuration's tables: the reverse of `export`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, TypeVar

from django.core.exceptions import ValidationError
from django.db import models

from caraway.language import classads
from caraway.language.config.macros import substitute
from caraway.language.config.reader import number_of, parse_text
from caraway.language.old_strings import from_old
from caraway.language.strings import words
from scheduler.config.catalogue import describe
from scheduler.config.export import GROUP_KNOBS, PRIORITY_FIELDS, SET_DEFAULT, TAG_TEXTS
from scheduler.config.values import BUILT_IN, KnobError, Knobs, as_knob_error
from scheduler.models import (
    AccountingGroup,
    ConcurrencyLimit,
    Machine,
    MachineTag,
    Setting,
    SiteRule,
    User,
    UserPriority,
)

Row = TypeVar("Row", bound=models.Model)

_TABLES = {
    "accounting groups": r"GROUP_(NAMES|(QUOTA|ACCEPT_SURPLUS|AUTOREGROUP|PRIO_FACTOR|MEMBERS)_.+)",
    "concurrency limits": rf"{SET_DEFAULT}.+",
    "user priorities": r"USER_PRIORITIES",
    "site rules": r"SYSTEM_PERIODIC_(HOLD|RELEASE|REMOVE)(_.+)?|SUBMIT_REQUIREMENT_.+",
    "machine tags": r"TAG_(SETTINGS|ATTRIBUTES|MACHINES)_.+",
}


def table_of(name: str, value: str) -> str | None:
    """Where a knob with this expanded value is kept, if not among the settings."""
    name = name.upper()
    if name in BUILT_IN or describe(name):
        return None
    for table, pattern in _TABLES.items():
        if re.fullmatch(pattern, name):
            return table
    # Any other NAME_LIMIT is somebody's macro. A number with a comment is meant as a limit, and is refused.
    if name.endswith("_LIMIT") and number_of(value.partition("#")[0]) is not None:
        return "concurrency limits"
    return None


def store(configuration: Mapping[str, str]) -> list[str]:
    """Replace the whole configuration. Returns what it named that does not exist, and so was left out."""
    return _Translation(configuration).store()


def check_rule(rule: SiteRule) -> None:
    for suffix, text in (("", rule.expression), ("_REASON", rule.reason), ("_SUBCODE", rule.subcode)):
        if text:
            with as_knob_error(rule.knob + suffix):
                classads.check(from_old(text), what=rule.knob + suffix)


def _save(row: Row, knob: str, field_knobs: Mapping[str, str] | None = None, **values: Any) -> Row:
    """Validate and save the row, if `values` change it. An error names its field's knob, or else `knob`."""
    if row.pk and all(getattr(row, field) == value for field, value in values.items()):
        return row
    for field, value in values.items():
        setattr(row, field, value)
    try:
        row.full_clean(validate_constraints=isinstance(row, UserPriority))
    except ValidationError as error:
        field, messages = next(iter(error.message_dict.items()))
        knob = (field_knobs or {}).get(field, knob)
        culprit = f", at {values['name'][:60]}" if field == "name" and knob.endswith("_NAMES") else ""
        raise KnobError(knob, f"{knob}{culprit}: {messages[0]}") from None
    row.save()
    return row


class _Translation:
    def __init__(self, configuration: Mapping[str, str]) -> None:
        self.knobs = Knobs(configuration)
        self.written = dict(configuration)
        self.tables = {}
        for name in configuration:
            with as_knob_error(name):
                is_tag = name.upper().startswith(TAG_TEXTS)
                self.tables[name.upper()] = table_of(name, "" if is_tag else self.knobs.text(name))
        self.missing: list[str] = []

    def store(self) -> list[str]:
        self._store_settings()
        self._store_groups()
        self._store_limits()
        self._store_priorities()
        self._store_rules()
        self._store_tags()
        return self.missing

    def _knobs_in(self, table: str) -> list[str]:
        return [name for name in self.written if self.tables[name.upper()] == table]

    def _number(self, name: str) -> float | None:
        with as_knob_error(name):
            return self.knobs.number(name) if self.knobs.text(name) else None

    def _flag(self, name: str) -> bool | None:
        with as_knob_error(name):
            return self.knobs.flag(name) if self.knobs.text(name) else None

    def _existing(self, model: type[Row], field: str, knob: str) -> list[Row]:
        """The rows that a knob lists by name. A name that has no row is added to `missing`."""
        names = words(self.knobs.text(knob))
        found = model._default_manager.in_bulk(names, field_name=field) if names else {}
        self.missing += [
            f"{name} in {knob} (there is no such {model._meta.verbose_name})"
            for name in names
            if name not in found
        ]
        return list(found.values())

    def _inlined(self, function: str, body: str) -> str | None:
        """The value of a macro that is stored in a table. Settings are later expanded without the tables."""
        name = re.split(r"[:,]", body)[0]
        if not self.tables.get(name.strip().upper()):
            return None
        value = self.knobs.text(name.strip())
        return f"${function}({value}{body[len(name) :]})" if function else value

    def _store_settings(self) -> None:
        rows = {row.name.upper(): row for row in Setting.objects.all()}
        for name, text in self.written.items():
            if not self.tables[name.upper()]:
                row = rows.pop(name.upper(), Setting())
                _save(row, name, name=name, value=substitute(text, self._inlined))
        Setting.objects.filter(id__in=[row.id for row in rows.values()]).delete()

    def _store_groups(self) -> None:
        rows = {row.name.lower(): row for row in AccountingGroup.objects.all()}
        wanted = {name.lower(): name for name in words(self.knobs.text("GROUP_NAMES"))}
        for gone in sorted(rows.keys() - wanted.keys(), reverse=True):  # subgroups first
            if any(name.startswith(f"{gone}.") for name in wanted):
                raise KnobError("GROUP_NAMES", f"GROUP_NAMES lists a subgroup of {gone}, and not {gone}.")
            rows[gone].delete()
        for key, name in sorted(wanted.items()):
            knobs = {field: prefix + name for field, prefix in GROUP_KNOBS.items()}
            values = {
                field: self._flag(knob) if field in ("accept_surplus", "autoregroup") else self._number(knob)
                for field, knob in knobs.items()
            }
            if values["quota"] is not None:  # as in HTCondor, a static quota wins
                values["fraction"] = None
            restricted = bool(self._flag(f"GROUP_MEMBERS_ONLY_{name}"))
            row = rows.get(key, AccountingGroup())
            _save(row, "GROUP_NAMES", knobs, name=name, restricted=restricted, **values)
            row.members.set(self._existing(User, "username", f"GROUP_MEMBERS_{name}"))

    def _store_limits(self) -> None:
        rows = {(row.name, row.is_set_default): row for row in ConcurrencyLimit.objects.all()}
        for knob in self._knobs_in("concurrency limits"):
            is_default = knob.upper().startswith(SET_DEFAULT)
            name = (knob[len(SET_DEFAULT) :] if is_default else knob[: -len("_LIMIT")]).lower()
            if (size := self._number(knob)) is not None:
                row = rows.pop((name, is_default), ConcurrencyLimit())
                _save(row, knob, name=name, is_set_default=is_default, size=size)
        ConcurrencyLimit.objects.filter(id__in=[row.id for row in rows.values()]).delete()

    def _store_priorities(self) -> None:
        knob = "USER_PRIORITIES"
        rows = {row.submitter: row for row in UserPriority.objects.all()}
        for line in filter(str.strip, self.knobs.text(knob).splitlines()):
            submitter, *pairs = line.split()
            values: dict[str, float | None] = dict.fromkeys(PRIORITY_FIELDS)
            for field, _, text in (pair.lower().partition("=") for pair in pairs):
                number = number_of(text) if field in values else None
                if number is None:
                    raise KnobError(knob, f"A line of {knob} is like `ann factor=500 floor=2`, not `{line}`.")
                values[field] = number
            _save(rows.pop(submitter, UserPriority()), knob, None, submitter=submitter, **values)
        UserPriority.objects.filter(id__in=[row.id for row in rows.values()]).delete()

    def _store_rules(self) -> None:
        rows = {row.knob.upper(): row for row in SiteRule.objects.all()}
        for kind in SiteRule.Kind:
            listed = words(self.knobs.text(f"{SiteRule.family(kind)}_NAMES"))
            names = list({name.lower(): name for name in listed}.values())
            # Knobs cannot say where the unnamed rule stands, so an order that they leave alone is kept
            present = [row.name for row in rows.values() if row.kind == kind]
            is_as_it_was = [name for name in present if name] == names and "" in present
            if is_as_it_was:
                order = present
            elif kind == kind.SUBMIT:
                order = names
            else:
                order = [*names, ""]
            for position, name in enumerate(order, 1):
                knob = SiteRule(kind=kind, name=name).knob
                if not (expression := self.knobs.text(knob)):
                    if name:
                        self.missing.append(f"{name} in {SiteRule.family(kind)}_NAMES ({knob} is not set)")
                    continue
                rule = _save(
                    rows.pop(knob.upper(), SiteRule()),
                    knob,
                    kind=kind,
                    name=name,
                    position=position,
                    expression=expression,
                    reason=self.knobs.text(f"{knob}_REASON"),
                    subcode=self.knobs.text(f"{knob}_SUBCODE") if kind == kind.HOLD else "",
                    warn_only=kind == kind.SUBMIT and bool(self._flag(f"{knob}_IS_WARNING")),
                )
                check_rule(rule)
        SiteRule.objects.filter(id__in=[row.id for row in rows.values()]).delete()

    def _store_tags(self) -> None:
        rows = {row.name.lower(): row for row in MachineTag.objects.all()}
        texts = [knob for knob in self._knobs_in("machine tags") if knob.upper().startswith(TAG_TEXTS)]
        for key, knob in {knob.split("_", 2)[2].lower(): knob for knob in texts}.items():
            name = knob.split("_", 2)[2]
            settings, attributes = (
                self.knobs.unexpanded.get(prefix + key.upper(), "") for prefix in TAG_TEXTS
            )
            with as_knob_error(f"TAG_ATTRIBUTES_{name}"):
                parse_text(attributes)
            tag = _save(
                rows.pop(key, MachineTag()), knob, name=name, settings=settings, attributes=attributes
            )
            tag.machines.set(self._existing(Machine, "name", f"TAG_MACHINES_{name}"))
        MachineTag.objects.filter(id__in=[row.id for row in rows.values()]).delete()
