"""Words for when a machine that is set aside takes jobs again."""

from __future__ import annotations

import math
import time

from console.common.text import duration
from scheduler.execution.faults import Fault


def describe_retry(fault: Fault) -> str:
    if fault.self_checked:
        return "It takes jobs again as soon as that is fixed."
    now = time.time()
    if fault.is_in_force(now):
        return f"It will be tried again in {duration(math.ceil(fault.retry_at - now))}."
    return "It is being tried again."
