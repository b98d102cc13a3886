"""This host's steady clock, which measures lengths of time whatever is done to the time of day."""

import os
import time
from contextlib import suppress
from functools import cache

_QUICK_SECONDS = 0.05


def steady_time() -> float:
    """The same in every process, and it goes on while the machine sleeps, as a lease does."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


@cache
def boot_id() -> str:
    """Two readings of `steady_time` can be compared only if this is the same for both."""
    with open("/proc/sys/kernel/random/boot_id") as file:
        name = file.read().strip()
    with suppress(OSError):  # a kernel that has no time namespaces
        name += f" {os.readlink('/proc/self/ns/time')}"
    return name


def offset() -> float:
    """The time of day less the steady time. It changes only when the clock is set."""
    while True:
        before, time_of_day, after = steady_time(), time.time(), steady_time()
        if after - before < _QUICK_SECONDS:  # otherwise this thread was held up between the readings
            return time_of_day - after
