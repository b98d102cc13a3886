"""Keeping a run to cores of its own, for ASSIGN_CPU_AFFINITY."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator

from caraway.resources import Resources


def choose_cores(resources: Resources, of_other_runs: Iterable[list[int]]) -> list[int]:
    """The cores that the fewest runs have. They are shared only if the machine offers more than it has."""
    if not resources.is_pinned:
        return []
    runs_on = Counter(core for cores in of_other_runs for core in cores)
    cores = sorted(os.sched_getaffinity(0), key=lambda core: (runs_on[core], core))
    return cores[: max(resources.cpus, 1)]


@contextlib.contextmanager
def pinned_to(cores: list[int]) -> Iterator[None]:
    """Keep this process to the cores, if there are any, so that a child has them from its birth."""
    if not cores:
        yield
        return
    own_cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, own_cores)
