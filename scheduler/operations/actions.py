"""What users do to jobs: hold, release, remove, edit and so on. Every interface calls these functions."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial

from caraway.errors import NOT_YOURS, BadInput, Conflict
from caraway.language.values import Ad
from caraway.protocol.hold_codes import HoldCode
from scheduler import waits
from scheduler.accounts import access
from scheduler.db import by_id, chunks
from scheduler.execution.prefetch import change_after_recall
from scheduler.jobs import lifecycle, queries, reasons
from scheduler.jobs.edits import checked_edits
from scheduler.jobs.ledger import Ledger
from scheduler.jobs.selection import Selection, candidates, find_job
from scheduler.models import Job, State, User
from scheduler.models.jobs import FIRST_MIRRORED_KEY
from scheduler.operations.progress import Outcome, Progress
from scheduler.policy.rules import MAX_REASON
from scheduler.remote.attached import calls

CHUNK = 2000  # jobs in one transaction
_EDITED_AT_ONCE = 2_000_000  # characters that one transaction may write, summed over its jobs


class Action(StrEnum):
    HOLD = "hold"
    RELEASE = "release"
    REMOVE = "remove"
    FORGET = "forget"  # condor_rm -forcex
    SUSPEND = "suspend"
    CONTINUE = "continue"
    VACATE = "vacate"
    EDIT = "edit"
    PRIORITY = "priority"


@dataclass(frozen=True)
class Request:
    """An action and its options."""

    action: Action
    reason: str = ""
    subcode: int = 0
    attributes: Ad = field(default_factory=dict)
    """What EDIT sets, or what RELEASE sets just before it releases."""
    set: int | None = None
    """The new PRIORITY, or None to start from the job's present one."""
    add: int = 0
    """Added to the PRIORITY."""
    fast: bool = False
    """VACATE with no grace time."""
    take_over: bool = False
    """HOLD replaces a hold that a policy or a fault has set, as condor_hold does."""


def act(by: User, request: Request, selection: Selection) -> Outcome:
    """Act on every selected job. One that the user does not control, or in the wrong state, is skipped."""
    return act_on_keys(by, request, selected_keys(by, selection))


def act_on_keys(by: User, request: Request, keys: Iterable[int]) -> Outcome:
    return waits.finish(acting(by, request, keys), key=acting)


def selected_keys(by: User, selection: Selection) -> Iterator[int]:
    for batch in queries.scan(by, selection, candidates(selection, by)):
        yield from batch.keys


def acting(
    by: User, request: Request, keys: Iterable[int], progress: Progress | None = None
) -> waits.Steps[Outcome]:
    """Act on the jobs in chunks, with a transaction for each, so that other writers are not kept waiting.

    With `progress` it goes on from there, and the outcome includes what was done before.
    """
    apply = _job_change(by, request)
    progress = progress or Progress()
    began = time.time()

    def load(chunk: list[int], ledger: Ledger) -> list[Job]:
        return _load(request, progress.remaining(chunk), ledger)

    def change(chunk: list[int], ledger: Ledger, jobs: list[Job]) -> None:
        outcome = Outcome()
        for job in jobs:
            if job.state == State.COMPLETED and (job.left_at or 0) > began:
                continue  # it completed after it was selected
            count = ledger.jobs_represented(job)
            outcome.matched += count
            try:
                if not access.controls(by, job.owner_id):
                    raise Conflict(NOT_YOURS)
                apply(ledger, job)
                outcome.changed += count
            except Conflict as error:
                outcome.skipped[str(error)] += count
        progress.record(chunk, outcome)

    characters_per_job = sum(map(len, request.attributes.values()))
    chunk_size = min(CHUNK, 1 + _EDITED_AT_ONCE // (characters_per_job + 1))
    for chunk in chunks(keys, chunk_size):
        if max(chunk) >= FIRST_MIRRORED_KEY:
            mirrored = progress.remaining([key for key in chunk if key >= FIRST_MIRRORED_KEY])
            changed, skipped = yield from _ask_htcondor(by, request, mirrored)
            progress.record(mirrored, Outcome(changed + skipped.total(), changed, skipped))
            chunk = [key for key in chunk if key < FIRST_MIRRORED_KEY]
        yield from change_after_recall(by.username, partial(load, chunk), partial(change, chunk))
    return progress.outcome()


def _load(request: Request, keys: list[int], ledger: Ledger) -> list[Job]:
    if request.action in (Action.HOLD, Action.RELEASE, Action.REMOVE) and not request.attributes:
        jobs = ledger.load_representatives(keys)
    else:
        jobs = ledger.load(by_id(Job, keys).values())
    return [job for job in jobs if job.cluster.published]


@waits.resumable
def act_on_job(by: User, request: Request, label: str) -> waits.Steps[Job]:
    """Act on one job and return it, or raise the reason why not."""
    job = queries.controlled_job(by, label)
    apply = _job_change(by, request)
    if job.is_mirrored:
        _, skipped = yield from _ask_htcondor(by, request, [job.id])
        for cause in skipped:
            raise Conflict(cause)
        return find_job(label)

    def change(ledger: Ledger, jobs: list[Job]) -> Job:
        apply(ledger, jobs[0])
        return jobs[0]

    row = Job.objects.filter(id=job.id)
    return (yield from change_after_recall(by.username, lambda ledger: ledger.load(row.all()), change))


def _ask_htcondor(by: User, request: Request, keys: list[int]) -> waits.Steps[tuple[int, Counter[str]]]:
    """An attached pool changes its own jobs, and the mirror follows."""
    action = calls.JobAction(
        action=request.action.value,
        reason=_reason(by, request),
        edits=_edits(by, request),
        subcode=request.subcode,
        set=request.set,
        add=request.add,
        fast=request.fast,
    )
    return calls.act(by, keys, action)


def _reason(by: User, request: Request) -> str:
    reason = request.reason.strip() or f"{request.action.capitalize()} requested"
    return f"{reason} {reasons.signature(by.username)}"


def _edits(by: User, request: Request) -> Ad:
    has_edits = request.attributes or request.action == Action.EDIT
    return checked_edits(request.attributes, by) if has_edits else {}


def _job_change(by: User, request: Request) -> Callable[[Ledger, Job], None]:
    """Check the request once, and return the function that applies it to one job."""
    if len(request.reason) > MAX_REASON or "\0" in request.reason:
        raise BadInput(f"A reason must be text of at most {MAX_REASON:,} characters.")
    if any(abs(number or 0) >= 2**31 for number in (request.subcode, request.set, request.add)):
        raise BadInput(f"A subcode or a priority must be less than {2**31:,} in size.")
    reason = _reason(by, request)
    edits = _edits(by, request)

    def hold(ledger: Ledger, job: Job) -> None:
        if request.take_over and job.hold_code not in (None, HoldCode.UserRequest, HoldCode.SpoolingInput):
            lifecycle.take_over_hold(ledger, job, reason, request.subcode)
        else:
            lifecycle.hold(ledger, job, reason, HoldCode.UserRequest, request.subcode)

    def release(ledger: Ledger, job: Job) -> None:
        if job.hold_code == HoldCode.SpoolingInput:
            raise Conflict("Cannot release a job whose input files are still being sent.")
        if edits and job.hold_code is not None:
            lifecycle.edit(ledger, job, edits)
        lifecycle.release(ledger, job, reason)

    def vacate(ledger: Ledger, job: Job) -> None:
        lifecycle.evict(ledger, job, reason, request.fast)

    def prioritise(ledger: Ledger, job: Job) -> None:
        base = job.priority if request.set is None else request.set
        priority = max(-(2**31), min(base + request.add, 2**31 - 1))
        lifecycle.edit(ledger, job, {"JobPrio": str(priority)}, request.reason)

    changes: dict[Action, Callable[[Ledger, Job], None]] = {
        Action.HOLD: hold,
        Action.RELEASE: release,
        Action.REMOVE: lambda ledger, job: lifecycle.remove(ledger, job, reason),
        Action.FORGET: lambda ledger, job: lifecycle.dismiss(ledger, job, reason),
        Action.SUSPEND: lambda ledger, job: lifecycle.suspend(ledger, job, reason),
        Action.CONTINUE: lambda ledger, job: lifecycle.resume(ledger, job, reason),
        Action.VACATE: vacate,
        Action.EDIT: lambda ledger, job: lifecycle.edit(ledger, job, edits, request.reason),
        Action.PRIORITY: prioritise,
    }
    return changes[request.action]
