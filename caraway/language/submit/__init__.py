"""HTCondor's submit language.

`parse` runs where the submitter's files are, and gives a Description that can travel as JSON. `expand` runs
on the server, touches no file, and turns a Description into job ads. Only `expand` needs the ClassAd library,
so it is loaded on first use.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from scheduler.language.submit.description import Description
from scheduler.language.submit.job import Context
from scheduler.language.submit.local import LocalSide
from scheduler.language.submit.local_files import check_local_files, local_inputs
from scheduler.language.submit.macros import literal_text
from scheduler.language.submit.reader import parse

__all__ = [
    "Context",
    "Description",
    "Expansion",
    "LocalSide",
    "check_local_files",
    "expand",
    "literal_text",
    "local_inputs",
    "parse",
]

if TYPE_CHECKING:
    from scheduler.language.submit.expansion import Expansion, expand
else:

    def __getattr__(name):
        if name not in ("Expansion", "expand"):
            raise AttributeError(name)
        from scheduler.language.submit import expansion

        return getattr(expansion, name)
