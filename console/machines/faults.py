"""A machine's faults, in words that pages and Needs attention share."""

from __future__ import annotations

import math
import time

from console.common.text import duration
from scheduler.execution.faults import Fault


def describe_retry(fault: Fault) -> str:
    if fault.self_checked:
        return "It takes jobs again as soon as that is fixed."
    if fault.is_in_force(now := time.time()):
        return f"It will be tried again in {duration(math.ceil(fault.retry_at - now))}."
    return "It is being tried again."
