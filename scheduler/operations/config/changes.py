"""The one way to change the configuration: checked as a whole, recorded, and applied to the machines."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from django.db import transaction

from caraway.errors import BadInput
from caraway.language.config.reader import MAX_KNOBS, format_knob
from scheduler import signals
from scheduler.accounts import access
from scheduler.config.checks import check_characters, check_settings
from scheduler.config.export import all_knobs
from scheduler.config.slots import machine_knobs
from scheduler.config.stored import stored_settings
from scheduler.config.unsupported import refuse_unsupported
from scheduler.config.values import ANY_HARDWARE
from scheduler.db import writing
from scheduler.execution import slot_layout
from scheduler.models import ConfigurationChange, User


@dataclass
class Outcome:
    """The result of a change. Its diff is set as the block ends, and is empty if nothing differs."""

    diff: str = ""
    file_knobs: dict[str, str] | None = None
    """Set by a caller that has read the configuration file, for the next read to compare with."""


@contextmanager
def configuration_change(by: User | None, summary: str, *, dry_run: bool = False) -> Iterator[Outcome]:
    """Write to the configuration's tables inside this block. All of it is kept, or with `dry_run` none.

    `by` must be an admin, or None for the command that starts the server.
    """
    if by is not None:
        access.require_admin(by)
    actor = by.username if by else "caraway up"
    outcome = Outcome()
    rejection = None
    with writing():
        try:
            with transaction.atomic():
                before = all_knobs()
                slot_config = slot_layout.SlotConfig.load()
                yield outcome
                _check_and_apply(outcome, before, slot_config)
                if outcome.diff or outcome.file_knobs is not None:
                    ConfigurationChange.objects.create(
                        actor=actor, summary=summary, diff=outcome.diff, file_knobs=outcome.file_knobs
                    )
                    signals.announce(signals.CONFIGURATION, signals.MACHINES)
                    signals.wake(signals.NEGOTIATE)
                transaction.set_rollback(dry_run)
        except BadInput as error:  # raised below, so that an enclosing transaction stays usable
            rejection = error
    if rejection:
        raise rejection


def _check_and_apply(
    outcome: Outcome, before: Mapping[str, str], slot_config: slot_layout.SlotConfig
) -> None:
    after = all_knobs()
    if len(after) > MAX_KNOBS:
        raise BadInput(f"The configuration may hold at most {MAX_KNOBS:,} knobs.")
    for name, text in after.items():
        if text != before.get(name):  # so that a value from an earlier release blocks no other change
            check_characters(name, text)
    outcome.diff = difference(before, after)
    new_slot_config = slot_layout.SlotConfig.load()
    if new_slot_config != slot_config:
        check_settings(stored_settings())
        _check_support(slot_config, new_slot_config)
        slot_layout.apply_to_all(slot_config, new_slot_config)


def _check_support(before: slot_layout.SlotConfig, after: slot_layout.SlotConfig) -> None:
    """Refuse a newly set knob that Caraway cannot honour, whether it is for the pool or for a tag."""

    def knobs_of(tag: str, slot_config: slot_layout.SlotConfig) -> dict[str, str]:
        text, _ = slot_config.tags.get(tag, ("", None))
        return machine_knobs(slot_config.settings, [text], "machine", ANY_HARDWARE).unexpanded

    refuse_unsupported(before.settings, after.settings)
    for tag in after.tags:
        refuse_unsupported(knobs_of(tag, before), knobs_of(tag, after))


def difference(before: Mapping[str, str], after: Mapping[str, str]) -> str:
    """The knobs that differ, as lines of a configuration file marked with - and +."""
    lines: list[str] = []
    for name in {**before, **after}:
        if before.get(name) == after.get(name):
            continue
        old = _lines_of(name, before)
        new = _lines_of(name, after)
        if len(old) > 1 and len(new) > 1:  # a multi-line value: its first line, then the lines that differ
            changed = list(difflib.unified_diff(old, new, n=0, lineterm=""))[2:]
            lines += [f"  {new[0]}", *(f"{line[0]} {line[1:]}" for line in changed if line[0] != "@")]
        else:
            lines += [f"- {line}" for line in old] + [f"+ {line}" for line in new]
    return "\n".join(lines)


def _lines_of(name: str, knobs: Mapping[str, str]) -> list[str]:
    return format_knob(name, knobs[name]).split("\n") if name in knobs else []
