"""The pool's configuration: knobs, groups, limits, site rules and machine tags, with their history."""

from scheduler.configuration.changes import changing
from scheduler.configuration.importing import import_file
from scheduler.configuration.stored import knobs
from scheduler.configuration.values import Knobs

__all__ = ["Knobs", "changing", "import_file", "knobs"]
