"""A submitter's real priority, which follows their usage with a half-life."""

import math

BEST_PRIORITY = 0.5


def decayed(real_priority: float, usage: float, seconds: float, half_life: float) -> float:
    """The real priority after holding `usage` slot weight for so many seconds."""
    remaining = math.pow(0.5, max(seconds, 0) / half_life)
    return max(BEST_PRIORITY, remaining * real_priority + (1 - remaining) * usage)
