"""Single changes to a job, each of which takes away one obstacle. `fixes` puts them together."""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from caraway.language import classads, images
from caraway.language.clauses import clauses, joined
from caraway.language.concurrency import parse_limits
from caraway.language.expression_guards.limits import tokens
from caraway.language.prose import excerpt, figure
from caraway.language.values import Ad, constant, quote
from scheduler.jobs.edits import is_free_attribute
from scheduler.negotiation.planner.job_matcher import JobMatcher
from scheduler.negotiation.planner.plan import Cause, Refusal
from scheduler.negotiation.planner.requests import resource_compared_by
from scheduler.negotiation.planner.snapshot import Slot
from scheduler.negotiation.why.analysis import Analyser
from scheduler.negotiation.why.words import amount

_RESOURCE_SPELLINGS = {"gpus": "GPUs"}
# Without its clauses on these, a job would not find its files
_NEVER_DROPPED = frozenset(
    {
        "filesystemdomain",
        "hasfiletransfer",
        "hasfiletransferpluginmethods",
        *map(str.lower, images.MACHINE_ATTRIBUTES),
    }
)
_EQUALITY = re.compile(
    r'(?:TARGET\.)?(?P<name>\w+)(?:\s*(?:==|=\?=|\bis\b)\s*(?P<value>"[^"\\]*"|true|\d+))?', re.IGNORECASE
)


class Change(NamedTuple):
    subject: str
    """The resource, limit, attribute or clause that it is about. It replaces an earlier change of that."""
    verb: str
    words: str
    attributes: Ad


def own_clauses(matcher: JobMatcher) -> tuple[str, ...]:
    return clauses(matcher.auto_cluster.ad.get("requirements", "true"))


def may_drop(clause: str) -> bool:
    return not (resource_compared_by(clause) or classads.target_references(clause) & _NEVER_DROPPED)


def drop(matcher: JobMatcher, clause: str) -> Change:
    rest = joined([other for other in own_clauses(matcher) if other != clause])
    return Change(clause, "drop", excerpt(clause, 60), {"Requirements": rest})


def ask_for(resource: str, number: float) -> Change:
    name = f"Request{_RESOURCE_SPELLINGS.get(resource, resource.capitalize())}"
    return Change(name, "ask for", amount(resource, number), {name: str(int(number))})


def under_cap(matcher: JobMatcher, slot: Slot, refusal: Refusal) -> Change | None:
    """Ask for no more than the whole of the limit, quota or ceiling that the refusal names."""
    if refusal.cause != Cause.OVER_LIMIT:
        weight_is_cores = matcher.evaluate(slot).requests["cpus"] == refusal.asked
        return ask_for("cpus", math.floor(refusal.size)) if weight_is_cores and refusal.size >= 1 else None
    written = constant(matcher.auto_cluster.ad["concurrencylimits"])
    if not isinstance(written, str) or refusal.size <= 0:
        return None
    limits = parse_limits(written) | {refusal.subject: refusal.size}
    text = ",".join(f"{name}:{taken:f}".rstrip("0").rstrip(".") for name, taken in limits.items())
    words = f"{figure(refusal.size)} of {refusal.subject}"
    return Change(refusal.subject, "ask for", words, {"ConcurrencyLimits": quote(text)})


def as_start_asks(analyser: Analyser, slot: Slot) -> Change | None:
    """For a START that wants jobs to label themselves, as in `TARGET.Project == "tides"`."""
    found = _EQUALITY.fullmatch(analyser.refusing_clause(slot))
    if not found:
        return None
    name = found["name"]
    value = found["value"] or "true"
    is_keyword = constant(name) in (True, False, None)
    if is_keyword or not is_free_attribute(name):
        return None
    return Change(name, "set", f"{name} to {excerpt(value, 60)}", {name: value})


def correction(analyser: Analyser, clause: str, slot_ids: Collection[int]) -> Change | None:
    """Correct a misspelt name or value in the clause, if one of these slots then meets it."""
    matcher = analyser.matcher
    for written, likely, corrected in _respellings(analyser, clause):
        if not matcher.slots_meeting(corrected).isdisjoint(slot_ids):
            text = joined([corrected if other == clause else other for other in own_clauses(matcher)])
            words = f"{excerpt(written, 40)} to {excerpt(likely, 40)}"
            return Change(written, "change", words, {"Requirements": text})
    return None


def _respellings(analyser: Analyser, clause: str) -> Iterator[tuple[str, str, str]]:
    """Each word that may be misspelt, its likely spelling, and the clause with that."""
    for name, likely in analyser.unknown_names(clause).items():
        if likely:
            written = next((token[0] for token in tokens(clause) if token[0].lower() == name), name)
            yield written, likely, _renamed(clause, name, likely)
    for written, likely in _likely_values(analyser, clause):
        yield written, likely, clause.replace(written, likely)


def _likely_values(analyser: Analyser, clause: str) -> list[tuple[str, str]]:
    """The clause's string and a machine's that is nearly the same, as for `OpSys == "LINX"`."""
    found = _EQUALITY.fullmatch(clause)
    if not found or not (found["value"] or "").startswith('"'):
        return []
    values = {slot.ad.get(found["name"].lower(), "") for slot in analyser.catalogue.slots.values()}
    spellings = {value.lower(): value for value in sorted(values)}
    close = difflib.get_close_matches(found["value"].lower(), spellings, n=1, cutoff=0.8)
    return [(found["value"], spellings[it]) for it in close]


def _renamed(text: str, name: str, new: str) -> str:
    for token in reversed(tokens(text)):
        if token[0].lower() == name:
            text = text[: token.start()] + new + text[token.end() :]
    return text
