"""Fills in `$$(Attribute)`, `$$(Attribute:default)` and `$$([expression])` once a job has a machine."""

from __future__ import annotations

import re
from collections.abc import Mapping

from caraway.errors import BadInput
from caraway.language import classads
from caraway.language.prose import excerpt
from caraway.language.submit.limits import MAX_VALUE
from caraway.language.values import ERROR, display

_REFERENCE = re.compile(
    r"\$\$\((?:\[((?>(?:[^\]$]++|(?!\]\)|\$\$\().)*))\]|([\w.]++)(?::([^()]*+))?)\)", re.DOTALL
)
_MAX_REFERENCES = 1_000


def substitute(text: str, job_ad: Mapping[str, str], machine_ad: Mapping[str, str]) -> str:
    """The text with each `$$(...)` replaced. Raises BadInput for one that has no value.

    Both ads are keyed by lower-case name. `$$(CondorScratchDir)` is left for the agent to replace.
    """
    if "$$(" not in text:
        return text
    if text.count("$$(") > _MAX_REFERENCES:
        raise BadInput(f"A value has more than {_MAX_REFERENCES:,} $$() references.")
    size = 0

    def replacement(reference: re.Match[str]) -> str:
        nonlocal size
        expression, name, default = reference.groups()
        if expression is not None:
            classads.check(expression, job_ad)
            value = classads.evaluate(expression, job_ad, machine_ad)
        elif name.lower() == "dollardollar":
            value = "$$"
        elif name.lower() == "condorscratchdir":
            value = "$$(CondorScratchDir)"
        elif name.lower() in machine_ad:
            value = classads.attribute(name, machine_ad, job_ad)
        else:
            value = default if default is not None else classads.attribute(name, job_ad)
        if value is None or value == ERROR:
            raise BadInput(f"Cannot expand {excerpt(reference[0])}: it has no value on this machine.")
        shown = display(value)
        size += len(shown)
        if size > MAX_VALUE:
            raise BadInput(f"$$() references expand to more than {MAX_VALUE:,} characters.")
        return shown

    return _REFERENCE.sub(replacement, text)
