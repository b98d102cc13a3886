"""The one way to change the configuration: checked as a whole, recorded, and applied to the machines."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from django.db import transaction

from caraway.errors import BadInput
from caraway.language.config_file import MAX_KNOBS, format_knob
from scheduler import signals
from scheduler.accounts import access
from scheduler.config.checks import check_settings, check_typing
from scheduler.config.export import all_knobs
from scheduler.config.slots import machine_knobs
from scheduler.config.stored import stored_settings
from scheduler.config.unsupported import refuse_unsupported
from scheduler.config.values import ANY_HARDWARE
from scheduler.db import writing
from scheduler.execution import slot_layout
from scheduler.models import ConfigurationChange, User

"""The topic that is announced after a change."""


@dataclass
class Outcome:
    """Its diff is filled in as the change ends, and is empty if nothing differs."""

    diff: str = ""
    file_knobs: dict[str, str] | None = None


@contextmanager
def changing(by: User | None, summary: str, *, rehearsal: bool = False) -> Iterator[Outcome]:
    """Write to the configuration's tables inside this. All of it is kept, or none: a rehearsal keeps none.

    With no user, the caller vouches for the change: it comes from the command that starts the server.
    """
    if by is not None:
        access.require_admin(by)
    actor = by.username if by else "caraway up"
    outcome, refusal = Outcome(), None
    with writing():
        try:
            with transaction.atomic():
                before, inputs = all_knobs(), slot_layout.SlotConfig.load()
                yield outcome
                _conclude(outcome, before, inputs)
                if outcome.diff or outcome.file_knobs is not None:
                    ConfigurationChange.objects.create(
                        actor=actor, summary=summary, diff=outcome.diff, file_knobs=outcome.file_knobs
                    )
                    signals.announce(signals.CONFIGURATION, signals.MACHINES)
                    signals.wake(signals.NEGOTIATE)
                transaction.set_rollback(rehearsal)
        except BadInput as error:  # raised outside, so that it spoils no transaction around this one
            refusal = error
    if refusal:
        raise refusal


def _conclude(outcome: Outcome, before: Mapping[str, str], inputs: slot_layout.SlotConfig) -> None:
    after = all_knobs()
    if len(after) > MAX_KNOBS:
        raise BadInput(f"The configuration may hold at most {MAX_KNOBS:,} knobs.")
    for name, text in after.items():
        if text != before.get(name):  # so that a value from an earlier release blocks no other change
            check_typing(name, text)
    outcome.diff = difference(before, after)
    if (now := slot_layout.SlotConfig.load()) != inputs:
        check_settings(stored_settings())
        _check_support(inputs, now)
        slot_layout.apply_to_all(inputs, now)


def _check_support(before: slot_layout.SlotConfig, now: slot_layout.SlotConfig) -> None:
    def set_by(tag: str, inputs: slot_layout.SlotConfig) -> dict[str, str]:
        text, _ = inputs.tags.get(tag, ("", None))
        return machine_knobs(inputs.settings, [text], "machine", ANY_HARDWARE).unexpanded

    refuse_unsupported(before.settings, now.settings)
    for tag in now.tags:
        refuse_unsupported(set_by(tag, before), set_by(tag, now))


def difference(before: Mapping[str, str], after: Mapping[str, str]) -> str:
    lines: list[str] = []
    for name in {**before, **after}:
        if before.get(name) == after.get(name):
            continue
        old, new = (
            format_knob(name, side[name]).split("\n") if name in side else [] for side in (before, after)
        )
        if len(old) > 1 and len(new) > 1:  # a block: its first line, and then only the lines that differ
            changed = list(difflib.unified_diff(old, new, n=0, lineterm=""))[2:]
            lines += [f"  {new[0]}", *(f"{line[0]} {line[1:]}" for line in changed if line[0] != "@")]
        else:
            lines += [f"- {line}" for line in old] + [f"+ {line}" for line in new]
    return "\n".join(lines)
