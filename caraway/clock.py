"""This host's steady clock, which measures lengths of time whatever is done to the time of day."""

import os
import time
from contextlib import suppress
from functools import cache

_MAX_READING_SECONDS = 0.05


def steady_time() -> float:
    """Seconds since boot: the same in every process, and counting while the machine sleeps."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


@cache
def boot_id() -> str:
    """Identifies this boot. Two readings of `steady_time` are comparable only if it is the same for both."""
    with open("/proc/sys/kernel/random/boot_id") as file:
        name = file.read().strip()
    with suppress(OSError):  # a kernel that has no time namespaces
        name += f" {os.readlink('/proc/self/ns/time')}"
    return name


def offset() -> float:
    """The time of day minus the steady time. It changes only when the clock is set."""
    while True:
        before = steady_time()
        time_of_day = time.time()
        after = steady_time()
        if after - before < _MAX_READING_SECONDS:  # otherwise this thread was held up between the readings
            return time_of_day - after
