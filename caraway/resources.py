"""What a run was given. Server, agent and supervisor share it, so it needs only the standard library."""

from typing import NamedTuple


class Resources(NamedTuple):
    """Zero means that nothing was set aside, as for a DAG's script.

    The protocol writes it as an array, and a run's stored record may too, so a new field goes last.
    """

    cpus: int = 0
    memory_mb: int = 0
    disk_kb: int = 0  # of scratch space
    share_of_cpus: float = 0  # the fraction that `cpus` is of those which its machine offers
    max_processes: int = 0  # with threads. Zero leaves the limit to the supervisor
    is_pinned: bool = False  # kept to cores of its own
