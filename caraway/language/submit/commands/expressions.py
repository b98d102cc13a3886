"""Helpers for rules: they read a command whose value is an expression or a size."""

from __future__ import annotations

import math
import re

from caraway.errors import BadInput
from caraway.language import classads
from caraway.language.amounts import checked_number
from caraway.language.old_strings import from_old
from caraway.language.submit.job import Job
from caraway.language.text_cache import text_cache
from caraway.language.values import Ad

KIB = 2**10
MIB = 2**20
_PLAIN_STRING = re.compile(r'"[ !#-\[\]-~]*+"')  # printable ASCII with no quote or backslash
_QUANTITY = re.compile(
    r"\+?(\d{1,18}(?:\.\d{0,18})?|\.\d{1,18})\s*(?:([KMGTP])(?:i?B)?)?", re.IGNORECASE | re.ASCII
)
_WITH_A_UNIT = re.compile(r"[-+]?[\d.]++\s*+[a-z]++", re.IGNORECASE | re.ASCII)


def checked(text: str) -> str:
    """Validate an expression as a user wrote it, and return it as HTCondor prints it."""
    if text.isdigit() and text.isascii() and len(text) < 19:
        return text.lstrip("0") or "0"
    return text if _PLAIN_STRING.fullmatch(text) else _check_and_normalise(text)


@text_cache(256)
def _check_and_normalise(text: str) -> str:
    text = from_old(text)
    if "\n" in text:
        is_one_string = text.startswith('"') and text.count('"') == 2
        text = text.replace("\n", "\\n" if is_one_string else " ")
    classads.check(text)
    return classads.normalised(text)


def expression(job: Job, command: str) -> str:
    """The command's value as a checked expression. Empty if the command is unset."""
    return job.converted(command, checked) if job.command(command) else ""


def own_attributes(job: Job, text: str) -> Ad:
    """The job's +Name attributes that the expression refers to, directly or not."""
    ad = Ad()
    pending = list(classads.own_references(text))
    while pending:
        name = pending.pop()
        if name in ad:
            continue
        if own := expression(job, f"my.{name}"):
            ad[name] = own
            pending += classads.own_references(own)
    return ad


def numeric(job: Job, command: str, text: str) -> str:
    """Return the command's expression `text`, or raise BadInput if it can never be a number."""
    if text not in ("", "undefined") and not text.isdigit():
        ad = own_attributes(job, text)
        job.converted(command, lambda _: checked_number(text, ad))
    return text


def has_unit(text: str) -> bool:
    """Whether the text is a number and a word, such as 2 GB. No expression is."""
    return bool(_WITH_A_UNIT.fullmatch(text))


def quantity(text: str, unit: int) -> str:
    """A size with an optional K, M, G or T, as a whole number of units. Anything else is an expression."""
    match = _QUANTITY.fullmatch(text)
    if has_unit(text) and text.startswith("-"):
        raise BadInput("a size cannot be negative")
    if has_unit(text) and not match:
        raise BadInput("a size's unit is K, M, G or T, as in 512M or 2GB")
    if not match:
        return checked(text)
    scale = KIB ** ("KMGTP".index(match[2].upper()) + 1) if match[2] else unit
    units = math.ceil(float(match[1]) * scale / unit)
    if units >= 2**59:
        raise BadInput("the size is too large")
    return str(units)


def size(job: Job, command: str, unit: int) -> str:
    """The command's value as a number of `unit` bytes, or as an expression. Empty if it is unset."""
    if not job.command(command):
        return ""
    return numeric(job, command, job.converted(command, lambda text: quantity(text, unit)))
