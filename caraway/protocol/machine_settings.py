"""The machine knobs that the agent itself acts on."""

from __future__ import annotations

from msgspec import Struct


class MachineSettings(Struct, kw_only=True, frozen=True, omit_defaults=True):
    """One machine's values, with its tags applied. scheduler/config/machine_settings.py works them out.

    The server stores them, so each field needs a default, which also serves an agent that has yet to join.
    """

    mount_under_scratch: tuple[str, ...] = ()
    job_wrapper: str = ""
