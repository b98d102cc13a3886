"""The machine knobs that the agent itself acts on."""

from __future__ import annotations

from msgspec import Struct


class HealthCheck(Struct, kw_only=True, frozen=True):
    """A shell command that fails while the machine should take no jobs. Times are in seconds."""

    command: str
    interval: float
    timeout: float


class MachineSettings(Struct, kw_only=True, frozen=True, omit_defaults=True):
    """One machine's values, with its tags applied. scheduler/config/machine_settings.py works them out.

    The server stores them, so each field needs a default, which also serves an agent that has yet to join.
    """

    mount_under_scratch: str = ""  # an expression, which the server works out for each RunSpec
    private_dev_shm: bool = False
    hides_gpus: bool = True
    health_check: HealthCheck | None = None
    job_wrapper: str = ""
    container_binds: tuple[str, ...] = ()  # as in Container.binds
    software_cache_mb: int | None = None  # None: a share of its disk
    transfers_urls: bool = True
    transfer_plugins: tuple[str, ...] = ()
    plugin_seconds: float = 72000  # for one call of a plugin
    offered_memory_mb: int = 0  # of all its slots. Zero: all that it has
    memory_limit_is_hard: bool = False  # a job may not borrow what no job was given
    app_programs: dict[str, str] = {}  # to look for, by the name of each app
    # The server applies these two to each run's Resources
    max_processes: int = 0
    cpu_affinity: str = ""  # an expression
