"""The one change that would let a job run. Each is tried against the machines before it is offered."""

from __future__ import annotations

import difflib
import math
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from caraway.language import classads
from caraway.language.clauses import clauses, joined
from caraway.language.concurrency import parse_limits
from caraway.language.expression_limits import tokens
from caraway.language.prose import excerpt, figure
from caraway.language.values import Ad, constant, lowered, quote
from scheduler.jobs.edits import is_free_attribute
from scheduler.negotiation.planner.job_matcher import JobMatcher
from scheduler.negotiation.planner.plan import Cause, Refusal
from scheduler.negotiation.planner.snapshot import Availability
from scheduler.negotiation.why.analysis import Survey, Surveyor
from scheduler.negotiation.why.words import amount

MOST_TRIES = 20
_SPELLINGS = {"gpus": "GPUs"}
_NEEDED = frozenset({"filesystemdomain", "hasfiletransfer"})  # without them it would not find its files
_REOPEN = {Availability.OFF: "Turn on", Availability.DRAINING: "Stop draining"}
_EQUALITY = re.compile(r'(?:TARGET\.)?(\w+)(?:\s*(?:==|=\?=|\bis\b)\s*("[^"\\]*"|true|\d+))?', re.IGNORECASE)


@dataclass(frozen=True)
class Fix:
    label: str
    attributes: Ad = field(default_factory=dict)
    """To set on the job."""
    turn_on: str = ""
    """Or a machine for an operator to turn on."""


def find_fix(surveyor: Surveyor, survey: Survey, refusal: Refusal, operates: bool) -> Fix | None:
    matcher, catalogue = surveyor.matcher, surveyor.catalogue
    if refusal.cause == Cause.UNAVAILABLE and operates:
        for state, verb in _REOPEN.items():
            closed = [key for key in matcher.suitable if catalogue.slots[key].availability == state]
            for name in surveyor.machines(closed):
                return Fix(f"{verb} {name}", turn_on=name)
    for fix in islice(_candidates(surveyor, survey, refusal), MOST_TRIES):
        changed = replace(matcher.auto_cluster, ad={**matcher.auto_cluster.ad, **lowered(fix.attributes)})
        if JobMatcher(changed, catalogue, time.thread_time).suitable:
            return fix
    return None


def _candidates(surveyor: Surveyor, survey: Survey, refusal: Refusal) -> Iterator[Fix]:
    in_cores = any(size.resource == "cpus" and size.asked == refusal.asked for size in survey.sizes)
    if refusal.cause in (Cause.OVER_QUOTA, Cause.OVER_CEILING) and refusal.size >= 1 and in_cores:
        yield _ask_for("cpus", math.floor(refusal.size))
    if refusal.cause == Cause.OVER_LIMIT and refusal.size > 0:
        yield from _less_of_limit(surveyor, refusal)
    if refusal.cause == Cause.REFUSED:
        yield from _what_machines_ask(surveyor)
    if refusal.cause == Cause.REQUIREMENTS:
        yield from _other_requirements(surveyor, survey)
    if refusal.cause in (Cause.TOO_LARGE, Cause.REQUIREMENTS):
        yield from _smaller_requests(surveyor, survey)


def _ask_for(resource: str, number: float) -> Fix:
    name = f"Request{_SPELLINGS.get(resource, resource.capitalize())}"
    return Fix(f"Ask for {amount(resource, number)}", {name: str(int(number))})


def _less_of_limit(surveyor: Surveyor, refusal: Refusal) -> Iterator[Fix]:
    if isinstance(written := constant(surveyor.matcher.auto_cluster.ad["concurrencylimits"]), str):
        limits = parse_limits(written) | {refusal.subject: refusal.size}
        text = ",".join(f"{name}:{taken:f}".rstrip("0").rstrip(".") for name, taken in limits.items())
        yield Fix(f"Ask for {figure(refusal.size)} of {refusal.subject}", {"ConcurrencyLimits": quote(text)})


def _what_machines_ask(surveyor: Surveyor) -> Iterator[Fix]:
    """For a START that wants jobs to label themselves, as in `TARGET.Project == "tides"`."""
    slots = (surveyor.catalogue.slots[key] for key in sorted(surveyor.matcher.accepted_by_job))
    for clause in dict.fromkeys(map(surveyor.refusing_clause, slots)):
        if (found := _EQUALITY.fullmatch(clause)) and is_free_attribute(found[1]):
            name, value = found[1], found[2] or "true"
            if constant(name) not in (True, False, None):
                yield Fix(f"Set {name} to {excerpt(value, 60)}", {name: value})


def _smaller_requests(surveyor: Surveyor, survey: Survey) -> Iterator[Fix]:
    matcher, catalogue = surveyor.matcher, surveyor.catalogue
    for size in survey.sizes:
        least = replace(matcher.auto_cluster, ad={**matcher.auto_cluster.ad, f"request{size.resource}": "1"})
        slots = JobMatcher(least, catalogue, time.thread_time).suitable
        most = max((catalogue.slots[key].total.get(size.resource, 0) for key in slots), default=0)
        if 0 < most < size.asked:
            yield _ask_for(size.resource, most)


def _other_requirements(surveyor: Surveyor, survey: Survey) -> Iterator[Fix]:
    own = clauses(surveyor.matcher.auto_cluster.ad.get("requirements", "true"))
    suspects = [
        clause.text
        for clause in sorted(survey.clauses, key=lambda clause: clause.machines)
        if clause.text in own
        and clause.text not in surveyor.matcher.size_clauses
        and clause.machines < survey.machines
    ]
    for text in suspects:
        for name, likely in surveyor.unknown_names(text).items():
            if likely:
                written = next((token[0] for token in tokens(text) if token[0].lower() == name), name)
                mended = joined([_renamed(clause, name, likely) for clause in own])
                yield Fix(f"Change {written} to {likely}", {"Requirements": mended})
    for text in suspects:
        for written, likely in _likely_values(surveyor, text):
            mended = joined([clause.replace(written, likely) if clause == text else clause for clause in own])
            yield Fix(f"Change {excerpt(written, 40)} to {excerpt(likely, 40)}", {"Requirements": mended})
    for text in suspects:
        if not classads.target_references(text) & _NEEDED:
            rest = joined([clause for clause in own if clause != text])
            yield Fix(f"Drop {excerpt(text, 60)}", {"Requirements": rest})


def _likely_values(surveyor: Surveyor, clause: str) -> list[tuple[str, str]]:
    """For a string that is nearly one that some machine has, as in `OpSys == "LINX"`."""
    found = _EQUALITY.fullmatch(clause)
    if not found or not (found[2] or "").startswith('"'):
        return []
    values = {slot.ad.get(found[1].lower(), "") for slot in surveyor.catalogue.slots.values()}
    spellings = {value.lower(): value for value in sorted(values)}
    close = difflib.get_close_matches(found[2].lower(), spellings, 1, 0.8)
    return [(found[2], spellings[it]) for it in close]


def _renamed(text: str, name: str, new: str) -> str:
    for token in reversed(tokens(text)):
        if token[0].lower() == name:
            text = text[: token.start()] + new + text[token.end() :]
    return text
