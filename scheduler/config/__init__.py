"""The pool's configuration: knobs, groups, limits, site rules and machine tags, with their history."""

from scheduler.config.stored import knobs
from scheduler.config.values import Knobs
from scheduler.operations.config.changes import changing
from scheduler.operations.config.imports import import_file

__all__ = ["Knobs", "changing", "import_file", "knobs"]
