"""MOUNT_UNDER_SCRATCH: a list of folders or, as in HTCondor, an expression that gives one for each job."""

from __future__ import annotations

import posixpath
from collections import ChainMap
from collections.abc import Mapping

from caraway.errors import BadInput
from caraway.language import classads
from caraway.language.prose import excerpt
from caraway.language.strings import words
from caraway.language.values import Expr, constant, quote
from scheduler.config.values import Knobs

KNOB = "MOUNT_UNDER_SCRATCH"
HOME = "~"  # the value of OSHomeDir, which only the agent can expand


def expression_of(knobs: Knobs) -> str:
    """The knob as an expression, or the empty string. Raises BadInput if no job could use it."""
    text = knobs.text(KNOB)
    if not text:
        return ""
    expression = quote(text) if text.startswith(("/", HOME)) else knobs.expression(KNOB)
    classads.check(expression, what=KNOB)
    if not isinstance(constant(expression), Expr):
        folders_for(expression, {}, {})
    return expression


def folders_for(expression: str, job_ad: Mapping[str, str], machine_ad: Mapping[str, str]) -> list[str]:
    """The folders for one job. The ads are keyed by lower-case name. Raises BadInput."""
    with_home = ChainMap({"oshomedir": quote(HOME)}, job_ad)  # type: ignore[arg-type]
    value = classads.evaluate(expression, with_home, machine_ad)
    if not isinstance(value, str):
        raise BadInput(
            f'{KNOB} must give a string, such as "/tmp,/var/tmp", and it is {excerpt(expression)}.'
        )
    folders = words(value)
    for folder in folders:
        if not folder.startswith(("/", HOME)) or not posixpath.normpath(folder).strip("/"):
            raise BadInput(f"{KNOB} must list full paths of folders beneath /, and it has {excerpt(folder)}.")
    return folders
