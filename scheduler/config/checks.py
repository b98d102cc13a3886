"""What is refused in a configuration, what earns a warning, and what has no effect."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

from django.db.models import Sum

from caraway.errors import BadInput
from caraway.language.config.reader import parse_text
from caraway.language.lookalikes import CURLY_QUOTE, INVISIBLE, refuse_lookalikes
from caraway.language.strings import words
from scheduler.config.catalogue import Section, describe
from scheduler.config.machine_settings import machine_settings
from scheduler.config.slots import ShortOfHardware, lay_out, machine_knobs
from scheduler.config.stored import knobs, stored_settings
from scheduler.config.values import ANY_HARDWARE, KnobError, Knobs, as_knob_error
from scheduler.models import AccountingGroup, MachineTag, Slot

_SLOT_PREFIX = re.compile(r"^SLOT(_TYPE_)?\d+_")


def check_settings(settings: Mapping[str, str]) -> None:
    """Raise KnobError for a value of the wrong kind, in the pool's settings or in any tag's."""
    _check_values(Knobs(settings))
    for tag in MachineTag.objects.all():
        try:
            _check_values(machine_knobs(settings, [tag.text], "machine", ANY_HARDWARE))
        except BadInput as error:
            raise KnobError(f"TAG_SETTINGS_{tag.name}", f"In the tag {tag.name}: {error}") from None


def check_characters(name: str, text: str) -> None:
    """Raise KnobError for a curly quote or an invisible character, such as a word processor adds."""
    with as_knob_error(name):
        for line in text.split("\n"):
            if not line.lstrip().startswith("#"):  # a tag's settings may have comments
                refuse_lookalikes(line, f"the value of {name}", f"{INVISIBLE}|{CURLY_QUOTE}")


def _check_values(values: Knobs) -> None:
    for name, spelling in values.spellings.items():
        try:
            values.text(name)
            values.check(spelling)
        except BadInput as error:
            raise KnobError(name, error.cause) from None
    slots = []
    with suppress(ShortOfHardware):  # only a real machine can tell
        slots = lay_out("machine", ANY_HARDWARE, values)
    machine_settings(values, slots)


def _used_names(values: Knobs, only: Section | None = None) -> set[str]:
    """The knobs that Caraway reads, and the macros and attributes that those name."""
    for name in values.spellings:
        if (knob := describe(name)) and only in (None, knob.section):
            values.text(name)
        if _SLOT_PREFIX.sub("", name) == "STARTD_ATTRS":
            for attribute in words(values.text(name)):
                values.text(attribute)
    return values.macros.used


def unused_settings() -> set[str]:
    """Upper-case names of the settings that have no effect."""
    settings = stored_settings()
    used = _used_names(Knobs(settings))
    for tag in MachineTag.objects.all():
        used |= _used_names(machine_knobs(settings, [tag.text], "machine", ANY_HARDWARE))
    return {name.upper() for name in settings} - used


def unused_in_tag(tag: MachineTag) -> list[str]:
    settings = stored_settings()
    parsed = parse_text(tag.settings, Knobs(settings).unexpanded)
    used = _used_names(machine_knobs(settings, [tag.text], "machine", ANY_HARDWARE), Section.MACHINES)
    return [it.name for name, it in parsed.assignments.items() if name not in used] + parsed.skipped


def quota_warnings() -> list[str]:
    """A warning for each set of sibling groups whose quotas sum past their parent's."""
    children = defaultdict(list)
    for group in AccountingGroup.objects.all():
        children[group.parent_id].append(group)
    in_use = Slot.objects.filter(retired=False)
    warnings = []
    oversubscribe = knobs().flag("NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION")

    def descend(parent: AccountingGroup | None, size: float | None) -> None:
        siblings = children[parent.id if parent else None]
        where = f"under {parent}" if parent else "at the top"
        static = sum(group.quota or 0 for group in siblings)
        fractions = sum(group.fraction or 0 for group in siblings)
        if size is not None and static > size + 1e-6:
            result = "they cannot all be met at once" if oversubscribe else "they shrink in proportion"
            owner = parent or "the pool"
            warnings.append(
                f"The static quotas {where} sum to {static:g} and {owner} has {size:g}, so {result}."
            )
        if fractions > 1 + 1e-6:
            warnings.append(f"The dynamic quotas {where} sum to {fractions:g}, so they are scaled down to 1.")
        for group in siblings:
            part = None if size is None else max(0, size - static) * (group.fraction or 0) / max(1, fractions)
            descend(group, part if group.quota is None else group.quota)

    descend(None, in_use.aggregate(cores=Sum("cpus"))["cores"])
    return warnings
