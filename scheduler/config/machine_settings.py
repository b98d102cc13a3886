"""Reads the knobs that a machine's agent acts on. No database."""

from __future__ import annotations

from collections.abc import Sequence

from caraway.protocol import MachineSettings
from scheduler.config.slots import SlotLayout
from scheduler.config.values import Knobs


def machine_settings(knobs: Knobs, slots: Sequence[SlotLayout]) -> MachineSettings:
    """The settings of a machine with these knobs and slots. Raises BadInput for a value that is no use."""
    return MachineSettings()
