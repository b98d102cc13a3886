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
from caraway.language.expression_guards.limits import tokens
from caraway.language.prose import excerpt, figure
from caraway.language.values import Ad, constant, lowered, quote
from scheduler.jobs.edits import is_free_attribute
from scheduler.negotiation.planner.job_matcher import JobMatcher
from scheduler.negotiation.planner.plan import Cause, Refusal
from scheduler.negotiation.planner.snapshot import Availability
from scheduler.negotiation.why.analysis import Analyser, Survey
from scheduler.negotiation.why.words import amount

MOST_TRIES = 20
_RESOURCE_SPELLINGS = {"gpus": "GPUs"}
# Without its clauses on these, a job would not find its files
_NEVER_DROPPED = frozenset({"filesystemdomain", "hasfiletransfer"})
_REOPEN_LABELS = {Availability.OFF: "Turn on", Availability.DRAINING: "Stop draining"}
_EQUALITY = re.compile(
    r'(?:TARGET\.)?(?P<name>\w+)(?:\s*(?:==|=\?=|\bis\b)\s*(?P<value>"[^"\\]*"|true|\d+))?', re.IGNORECASE
)


@dataclass(frozen=True)
class Fix:
    label: str
    attributes: Ad = field(default_factory=dict)
    """The attributes to set on the job."""
    turn_on: str = ""
    """Or else the name of a machine for an operator to turn on."""


def find_fix(analyser: Analyser, survey: Survey, refusal: Refusal, is_operator: bool) -> Fix | None:
    """The first change after which some slot would suit the job. Only an operator is offered a machine."""
    matcher = analyser.matcher
    catalogue = analyser.catalogue
    if refusal.cause == Cause.UNAVAILABLE and is_operator:
        for state, verb in _REOPEN_LABELS.items():
            closed = [
                slot_id for slot_id in matcher.suitable if catalogue.slots[slot_id].availability == state
            ]
            if names := analyser.machine_names(closed):
                return Fix(f"{verb} {names[0]}", turn_on=names[0])
    for fix in islice(_candidates(analyser, survey, refusal), MOST_TRIES):
        if _suitable_with(analyser, lowered(fix.attributes)):
            return fix
    return None


def _suitable_with(analyser: Analyser, attributes: Ad) -> frozenset[int]:
    """The slots that would suit the job if it had these attributes."""
    auto_cluster = analyser.matcher.auto_cluster
    changed = replace(auto_cluster, ad={**auto_cluster.ad, **attributes})
    return JobMatcher(changed, analyser.catalogue, time.thread_time).suitable


def _candidates(analyser: Analyser, survey: Survey, refusal: Refusal) -> Iterator[Fix]:
    weight_is_cores = any(size.resource == "cpus" and size.asked == refusal.asked for size in survey.sizes)
    if refusal.cause in (Cause.OVER_QUOTA, Cause.OVER_CEILING) and refusal.size >= 1 and weight_is_cores:
        yield _ask_for("cpus", math.floor(refusal.size))
    if refusal.cause == Cause.OVER_LIMIT and refusal.size > 0:
        yield from _less_of_limit(analyser, refusal)
    if refusal.cause == Cause.REFUSED:
        yield from _what_machines_ask(analyser)
    if refusal.cause == Cause.REQUIREMENTS:
        yield from _other_requirements(analyser, survey)
    if refusal.cause in (Cause.TOO_LARGE, Cause.REQUIREMENTS):
        yield from _smaller_requests(analyser, survey)


def _ask_for(resource: str, number: float) -> Fix:
    name = f"Request{_RESOURCE_SPELLINGS.get(resource, resource.capitalize())}"
    return Fix(f"Ask for {amount(resource, number)}", {name: str(int(number))})


def _less_of_limit(analyser: Analyser, refusal: Refusal) -> Iterator[Fix]:
    written = constant(analyser.matcher.auto_cluster.ad["concurrencylimits"])
    if isinstance(written, str):
        limits = parse_limits(written) | {refusal.subject: refusal.size}
        text = ",".join(f"{name}:{taken:f}".rstrip("0").rstrip(".") for name, taken in limits.items())
        yield Fix(f"Ask for {figure(refusal.size)} of {refusal.subject}", {"ConcurrencyLimits": quote(text)})


def _what_machines_ask(analyser: Analyser) -> Iterator[Fix]:
    """For a START that wants jobs to label themselves, as in `TARGET.Project == "tides"`."""
    slots = (analyser.catalogue.slots[slot_id] for slot_id in sorted(analyser.matcher.accepted_by_job))
    for clause in dict.fromkeys(map(analyser.refusing_clause, slots)):
        found = _EQUALITY.fullmatch(clause)
        if not found:
            continue
        name = found["name"]
        value = found["value"] or "true"
        is_keyword = constant(name) in (True, False, None)
        if is_free_attribute(name) and not is_keyword:
            yield Fix(f"Set {name} to {excerpt(value, 60)}", {name: value})


def _smaller_requests(analyser: Analyser, survey: Survey) -> Iterator[Fix]:
    catalogue = analyser.catalogue
    for size in survey.sizes:
        slots = _suitable_with(analyser, {f"request{size.resource}": "1"})
        most = max((catalogue.slots[slot_id].total.get(size.resource, 0) for slot_id in slots), default=0)
        if 0 < most < size.asked:
            yield _ask_for(size.resource, most)


def _other_requirements(analyser: Analyser, survey: Survey) -> Iterator[Fix]:
    """The gentlest first: correct a name, correct a value, or drop a clause."""
    own = clauses(analyser.matcher.auto_cluster.ad.get("requirements", "true"))
    suspects = [
        clause.text
        for clause in sorted(survey.clauses, key=lambda clause: clause.machines)
        if clause.text in own
        and clause.text not in analyser.matcher.size_clauses
        and clause.machines < survey.machines
    ]
    for text in suspects:
        for name, likely in analyser.unknown_names(text).items():
            if likely:
                written = next((token[0] for token in tokens(text) if token[0].lower() == name), name)
                fixed = joined([_renamed(clause, name, likely) for clause in own])
                yield Fix(f"Change {written} to {likely}", {"Requirements": fixed})
    for text in suspects:
        for written, likely in _likely_values(analyser, text):
            fixed = joined([clause.replace(written, likely) if clause == text else clause for clause in own])
            yield Fix(f"Change {excerpt(written, 40)} to {excerpt(likely, 40)}", {"Requirements": fixed})
    for text in suspects:
        if not classads.target_references(text) & _NEVER_DROPPED:
            rest = joined([clause for clause in own if clause != text])
            yield Fix(f"Drop {excerpt(text, 60)}", {"Requirements": rest})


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
