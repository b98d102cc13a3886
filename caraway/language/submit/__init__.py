"""HTCondor's submit language. The commands themselves, such as `request_memory`, are in `commands`.

`parse` runs where the submitter's files are, and gives a Description that can travel as JSON. `expand` runs
on the server, touches no file, and turns a Description into job ads. Only `expand` needs the ClassAd library,
so it is loaded on first use.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from caraway.language.submit.description import Description
from caraway.language.submit.job import Context
from caraway.language.submit.local import LocalSide
from caraway.language.submit.local_files import check_local_files, local_inputs
from caraway.language.submit.macros import literal_text
from caraway.language.submit.reader import parse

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
    from caraway.language.submit.expansion import Expansion, expand
else:

    def __getattr__(name):
        if name not in ("Expansion", "expand"):
            raise AttributeError(name)
        from caraway.language.submit import expansion

        return getattr(expansion, name)
