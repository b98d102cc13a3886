"""Reading and checking the pool's configuration. `scheduler.operations.config` changes it."""

from scheduler.config.stored import knobs
from scheduler.config.values import Knobs

__all__ = ["Knobs", "knobs"]
