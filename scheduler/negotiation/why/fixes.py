"""The one change that would let a job run. Each is tried against the machines before it is offered."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from scheduler.language import classads
from scheduler.language.expression_limits import tokens
from scheduler.language.values import Ad, lowered
from scheduler.negotiation.planning.clauses import clauses, joined
from scheduler.negotiation.planning.matching import Suitor
from scheduler.negotiation.planning.plan import Cause, Refusal
from scheduler.negotiation.planning.snapshot import Availability
from scheduler.negotiation.why.surveys import Survey, Surveyor
from scheduler.negotiation.why.words import amount, clipped

MOST_TRIES = 20
_SPELLINGS = {"gpus": "GPUs"}
_NEEDED = frozenset({"filesystemdomain", "hasfiletransfer"})  # without them it would not find its files


@dataclass(frozen=True)
class Fix:
    label: str
    attributes: Ad = field(default_factory=dict)
    """To set on the job."""
    turn_on: str = ""
    """Or a machine for an operator to turn on."""


def find_fix(surveyor: Surveyor, survey: Survey, refusal: Refusal, operates: bool) -> Fix | None:
    suitor, catalogue = surveyor.suitor, surveyor.catalogue
    if refusal.cause == Cause.UNAVAILABLE and operates:
        off = [key for key in suitor.suitable if catalogue.slots[key].availability == Availability.OFF]
        return next((Fix(f"Turn on {name}", turn_on=name) for name in surveyor.machines(off)), None)
    for fix in islice(_candidates(surveyor, survey, refusal), MOST_TRIES):
        changed = replace(suitor.shape, ad={**suitor.shape.ad, **lowered(fix.attributes)})
        if Suitor(changed, catalogue, time.thread_time).suitable:
            return fix
    return None


def _candidates(surveyor: Surveyor, survey: Survey, refusal: Refusal) -> Iterator[Fix]:
    in_cores = any(size.resource == "cpus" and size.asked == refusal.asked for size in survey.sizes)
    if refusal.cause in (Cause.OVER_QUOTA, Cause.OVER_CEILING) and refusal.size >= 1 and in_cores:
        yield _ask_for("cpus", math.floor(refusal.size))
    if refusal.cause == Cause.REQUIREMENTS:
        yield from _other_requirements(surveyor, survey)
    if refusal.cause in (Cause.TOO_LARGE, Cause.REQUIREMENTS):
        yield from _smaller_requests(surveyor, survey)


def _ask_for(resource: str, number: float) -> Fix:
    name = f"Request{_SPELLINGS.get(resource, resource.capitalize())}"
    return Fix(f"Ask for {amount(resource, number)}", {name: str(int(number))})


def _smaller_requests(surveyor: Surveyor, survey: Survey) -> Iterator[Fix]:
    suitor, catalogue = surveyor.suitor, surveyor.catalogue
    for size in survey.sizes:
        least = replace(suitor.shape, ad={**suitor.shape.ad, f"request{size.resource}": "1"})
        slots = Suitor(least, catalogue, time.thread_time).suitable
        most = max((catalogue.slots[key].total.get(size.resource, 0) for key in slots), default=0)
        if 0 < most < size.asked:
            yield _ask_for(size.resource, most)


def _other_requirements(surveyor: Surveyor, survey: Survey) -> Iterator[Fix]:
    own = clauses(surveyor.suitor.shape.ad.get("requirements", "true"))
    suspects = [
        clause.text
        for clause in sorted(survey.clauses, key=lambda clause: clause.machines)
        if clause.text in own
        and clause.text not in surveyor.suitor.sized
        and clause.machines < survey.machines
    ]
    for text in suspects:
        for name, likely in surveyor.unknown_names(text).items():
            if likely:
                written = next((token[0] for token in tokens(text) if token[0].lower() == name), name)
                mended = joined([_renamed(clause, name, likely) for clause in own])
                yield Fix(f"Change {written} to {likely}", {"Requirements": mended})
    for text in suspects:
        if not classads.target_references(text) & _NEEDED:
            rest = joined([clause for clause in own if clause != text])
            yield Fix(f"Drop {clipped(text, 60)}", {"Requirements": rest})


def _renamed(text: str, name: str, new: str) -> str:
    for token in reversed(tokens(text)):
        if token[0].lower() == name:
            text = text[: token.start()] + new + text[token.end() :]
    return text
