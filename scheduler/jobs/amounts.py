"""The attributes that are sizes, durations or counts, and what an edit may set them to."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from caraway.errors import BadInput
from caraway.language import classads
from caraway.language.amounts import checked_number
from caraway.language.prose import excerpt
from caraway.language.submit.commands.expressions import KIB, MIB, has_unit, quantity

_TRANSFER_LIMITS = frozenset({"maxtransferinputmb", "maxtransferoutputmb"})  # negative: there is no limit
SIZES = {
    **dict.fromkeys(["requestmemory", "nextrequestmemory", "maxrequestmemory", "gpusminmemory"], MIB),
    **dict.fromkeys(["requestdisk", "nextrequestdisk", "maxrequestdisk", "diskusage", "imagesize"], KIB),
    **dict.fromkeys(_TRANSFER_LIMITS, MIB),
}
"""For each size, the bytes in the unit that it is stored in."""
DURATIONS = frozenset({
    "allowedexecuteduration", "allowedjobduration", "deferralpreptime", "deferralwindow", "jobleaseduration",
    "jobmaxvacatetime", "killsigtimeout", "maxjobretirementtime",
})  # fmt: skip
_AMOUNTS = frozenset({
    *SIZES, *DURATIONS,
    "requestcpus", "requestgpus", "gpusmincapability", "gpusmaxcapability", "gpusminruntime", "jobmaxretries",
    "deferraltime", "dagman_maxidle", "dagman_maxjobs", "dagman_maxpostscripts", "dagman_maxprescripts",
})  # fmt: skip


def without_unit(name: str, text: str) -> str:
    """The attribute's value, with a size such as 4GB turned into a number as in a submit file."""
    key = name.lower()
    if key not in _AMOUNTS or not has_unit(text):
        return text
    with _naming(name, text):
        if key in SIZES:
            return quantity(text, SIZES[key])
        raise BadInput(f"it must be a number{' of seconds' if key in DURATIONS else ''}, with no unit")


def check_range(name: str, text: str) -> None:
    """Refuse an amount that is negative or no number, whatever the job. `text` is a checked expression."""
    key = name.lower()
    reads_attributes = classads.own_references(text) or classads.target_references(text)
    if key not in _AMOUNTS or reads_attributes or text.lower() == "undefined":
        return
    with _naming(name, text):
        if (checked_number(text, {}) or 0) < 0 and key not in _TRANSFER_LIMITS:
            raise BadInput("it cannot be negative")


@contextmanager
def _naming(name: str, text: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{name} = {excerpt(text)}: {error.cause}.") from None
