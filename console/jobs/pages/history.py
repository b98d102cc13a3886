"""A job's events and runs, in plain words."""

from __future__ import annotations

from dataclasses import dataclass

from django.utils.text import capfirst

from caraway.language.old_strings import to_old
from caraway.language.submit.commands.basics import SPOOLING
from caraway.protocol import Ending
from caraway.protocol.hold_codes import HoldCode, name_of
from console.jobs import descriptions
from scheduler.jobs import reasons
from scheduler.models import Event, Job, Run, State

SHOWN = 100  # of the latest events, and of the latest runs
Kind = Event.Kind

_HEADLINES = {
    Kind.SUBMITTED: "Submitted by {actor}",
    Kind.MATCHED: "Given the slot {host}",
    Kind.LAUNCHED: "Handed to {resource} as {remote_id}",
    Kind.STARTED: "Started on {machine}",
    Kind.COMPLETED: "Finished{ending}",
    Kind.RETRIED: "Ended{ending}, and went back to the queue",
    Kind.EVICTED: "Sent back to the queue by {actor}",
    Kind.HELD: "Held by {actor}",
    Kind.RELEASED: "Released by {actor}",
    Kind.REMOVED: "Removed by {actor}",
    Kind.SUSPENDED: "Suspended by {actor}",
    Kind.CONTINUED: "Continued by {actor}",
    Kind.EDITED: "Edited by {actor}",
    Kind.WARNED: "Warned of its end",
    Kind.ENDING: "Ended by {actor}",
    Kind.ENTERED: "Entered by {actor}",
    Kind.VANISHED: "Gone from {actor}",
    Kind.DISMISSED: "Sent to history by {actor}",
}


@dataclass(frozen=True)
class Entry:
    event: Event
    headline: str
    state: str
    reason: str
    code: str
    expression: str
    saw: list[tuple[str, str]]
    """The attributes that a policy's expression read, with their values then."""
    changes: list[tuple[str, str, str]]


def _entry(event: Event, job: Job) -> Entry:
    data = event.data
    ending = descriptions.ending(data.get("exit_code"), data.get("exit_signal"))
    headline = _HEADLINES[Kind(event.kind)].format(
        actor=event.actor or "Caraway",
        machine=data.get("host") if "resource" in data else event.actor,
        resource=data.get("resource"),
        remote_id=data.get("remote_id"),
        host=data.get("host", ""),
        ending=ending and f" with {ending}",
    )
    changes = data.get("changes", {})
    reason = event.reason.removesuffix(f" {reasons.signature(event.actor)}")
    if reason.endswith(" requested") and reason.count(" ") == 1:  # a default, which only repeats the headline
        reason = ""
    return Entry(
        event=event,
        headline=headline,
        state="failed" if event.kind == Kind.COMPLETED and job.failed else State(event.state).word,
        reason=reason,
        code=f"{data['code']}.{data.get('subcode', 0)}, {name_of(data['code'])}" if "code" in data else "",
        expression=to_old(data.get("expression", "")),
        saw=[(name, to_old(value)) for name, value in data.get("saw", {}).items()],
        changes=[(name, to_old(old or "undefined"), to_old(new)) for name, (old, new) in changes.items()],
    )


def events(job: Job, before: int | None) -> tuple[list[Entry], int | None]:
    """The latest events before the given one, newest first; and the id to ask with for earlier ones."""
    own = job.events.exclude(kind=Kind.RESIZED).order_by("-id")
    found = list((own.filter(id__lt=before) if before else own)[: SHOWN + 1])
    if len(found) > SHOWN:
        return [_entry(event, job) for event in found[:SHOWN]], found[SHOWN - 1].id
    if job.cluster.spooled:  # it was submitted on hold, so no event records the hold
        held = Event(id=-1, kind=Kind.HELD, at=job.queued_at, state=State.HELD, reason=SPOOLING)
        held.data = {"code": HoldCode.SpoolingInput.value}
        found.append(held)
    return [_entry(event, job) for event in (*found, _submit_event(job))], None


def _submit_event(job: Job) -> Event:
    """Its actor is the job's owner, or the operator who had it submitted for them."""
    owner = job.owner.username
    shared = Event.objects.filter(job=None, cluster=job.cluster_id).order_by("id")
    stored = None if job.is_mirrored else shared.values_list("actor", "reason").first()
    actor, reason = stored or (owner, "")
    if actor != owner:
        actor = f"{actor} for {owner}"
    return Event(id=0, kind=Kind.SUBMITTED, at=job.queued_at, actor=actor, reason=reason, state=State.IDLE)


def only_delivered(run: Run) -> bool:
    """Whether the run started no program, and only brought back an earlier run's outputs."""
    return run.ending == Ending.EXITED and run.started_at is None


def outcome(run: Run) -> str:
    """How a run ended, or what it is doing."""
    if only_delivered(run):
        return "Delivered the earlier run's outputs"
    if run.ended_at is None and run.transfer_error:
        return "Waiting for a transfer"
    if run.ended_at is None:
        if run.stopping:
            return "Stopping"
        return "Running" if run.started_at else "About to start"
    return {
        Ending.EXITED: capfirst(descriptions.ending(run.exit_code, run.exit_signal)),
        Ending.STOPPED: "Stopped",
        Ending.FAILED: "Its files could not be moved" if run.started_at else "Could not start",
        Ending.OUT_OF_DISK: "Ran out of scratch space",
        Ending.OUT_OF_MEMORY: "Ran out of memory",
        Ending.LOST: "Lost with its agent",
    }[Ending(run.ending)]
