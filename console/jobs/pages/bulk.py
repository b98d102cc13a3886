"""Acting on ticked jobs, or on all that match: a confirmation, steps that show progress, and the result."""

from __future__ import annotations

import hashlib
import secrets
import time
from collections import Counter
from dataclasses import replace
from datetime import datetime
from itertools import accumulate
from typing import Any

from django.contrib.auth.decorators import login_required
from django.db.models import Max
from django.http import HttpResponse, QueryDict
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_http_methods

from caraway.language.old_strings import to_old
from caraway.language.prose import counted
from console.common.submissions import find_submission
from console.common.text import first_few
from console.common.toasts import toast
from console.jobs import confirmation, descriptions, search
from console.jobs.filters import JobFilter, refuse_unknown
from console.jobs.forms import ACTIONS, MORE_MEMORY, ActionForm
from console.live.pages import PageRequest
from scheduler import waits
from scheduler.accounts import access
from scheduler.jobs import counts
from scheduler.jobs.ads import JobAd
from scheduler.jobs.queries import controlled_job
from scheduler.models import Slot
from scheduler.operations import actions
from scheduler.operations.progress import Outcome, Progress, SavedProgress

STEP_SECONDS = 0.5
STEP_JOBS = 10_000
NAMES_SHOWN = 12  # ticked jobs or owners that a confirmation lists


@login_required
@require_http_methods(["GET", "POST"])
def act_on_jobs(request: PageRequest, action: str) -> HttpResponse:
    """A GET gives the confirmation dialog, and each POST carries out one step of the action."""
    ticked = tuple(request.GET.getlist("id"))
    if ticked:  # they are acted on even if they have since ceased to match
        job_filter = JobFilter.read(request.user, QueryDict(), ids=ticked, controlled=True)
    else:
        refuse_unknown(request.GET)
        job_filter = JobFilter.read(request.user, request.GET, controlled=True)
    if request.method == "POST":
        return _step(request, action, job_filter)
    return _confirmation(request, action, job_filter)


def _names_one_job(job_filter: JobFilter) -> bool:
    return len(job_filter.ids) == 1 and "." in job_filter.ids[0]


def _matches_others(job_filter: JobFilter, own_count: int) -> bool:
    """Whether jobs that the user may not change match too."""
    if access.operates(job_filter.user):
        return False
    of_all_users = search.batches(replace(job_filter, controlled=False), unfinished=not job_filter.ids)
    return any(count > own_count for count in accumulate(len(batch.keys) for batch in of_all_users))


def _confirmation(request: PageRequest, action: str, job_filter: JobFilter) -> HttpResponse:
    wording = ACTIONS[action]
    keys: list[int] = []
    states = Counter[str]()
    owners: set[str] = set()
    numbers: set[int] = set()
    for batch in search.batches(
        job_filter, [counts.COLUMN, "Owner", *wording.reads], unfinished=not job_filter.ids
    ):
        keys += batch.keys
        states.update(batch.values[0])
        owners.update(batch.values[1])
        numbers |= {value for column in batch.values[2:] for value in column if type(value) is int}
    count = len(keys)
    others = _matches_others(job_filter, count)
    edited = None
    if action == "edit" and _names_one_job(job_filter):
        edited = controlled_job(request.user, job_filter.ids[0])
    if not count and others:
        return toast("The jobs that match belong to other users, so you can change none.", "warning")
    if not count:
        return toast("No job in the queue matches, so there is nothing to change.", "warning")
    subject = f"job {job_filter.ids[0]}" if _names_one_job(job_filter) else counted(count, "job")
    terms = _terms(job_filter)
    unfiltered = not terms and not job_filter.ids
    if owners != {request.user.username} and not job_filter.owner:
        terms.append(("Belonging to", first_few(sorted(owners), NAMES_SHOWN)))
    context = {
        "action": action,
        "question": wording.question.format(subject),
        "wording": wording,
        "ticked": bool(job_filter.ids),
        "states": states.most_common(),
        "total": count,
        "terms": terms,
        "unfiltered": unfiltered,
        "others": others,
        "cursor": max(keys) + 1,
        "jobs": confirmation.sign(keys),
        "nonce": secrets.token_hex(8),
        "highest": max(numbers, default=0),
    }
    if action == MORE_MEMORY:
        context |= _memory_advice(max(numbers, default=512))
    if edited:
        name = request.GET.get("name", "")
        context |= {"label": edited.label, "name": name, "value": to_old(JobAd(edited).get(name.lower(), ""))}
    return render(request, "jobs/_confirm.html", context)


def _memory_advice(highest: float) -> dict[str, float]:
    """Suggest twice the memory, or the largest slot's if that lies between."""
    offered = Slot.offered_memory(to_interactive=False)
    largest = Slot.objects.filter(retired=False).aggregate(most=Max(offered))["most"] or 0
    return {"largest": largest, "suggested": min(highest * 2, largest) if largest > highest else highest * 2}


def _terms(job_filter: JobFilter) -> list[tuple[str, str]]:
    """The filter in words, as a label and a text for each part."""
    submission = find_submission(job_filter.submission) if job_filter.submission else None
    terms = {
        "Ticked": first_few(job_filter.ids, NAMES_SHOWN) if len(job_filter.ids) > 1 else "",
        "Pool": job_filter.other_pool,
        "Submission": submission and f"#{submission.id} {submission.name}",
        "State": "" if job_filter.state == "queue" else job_filter.state.capitalize(),
        "Text": job_filter.q,
        "Constraint": to_old(job_filter.constraint),
        "Owner": job_filter.owner,
        "Submitted from": job_filter.since and _local_time(job_filter.since),
        "Submitted before": job_filter.until and _local_time(job_filter.until),
        "Only": job_filter.cause and descriptions.filter_cause(job_filter.cause),
    }
    return [(label, text) for label, text in terms.items() if text]


def _local_time(moment: datetime) -> str:
    return f"{timezone.localtime(moment):%Y-%m-%d %H:%M %Z}"


def _step(request: PageRequest, action: str, job_filter: JobFilter) -> HttpResponse:
    """Act for a short while. If jobs remain, the response has the browser ask for the next step.

    A step may be sent again, if its answer was lost.
    """
    form = ActionForm(request.POST)
    action_request = form.request(action)
    values = form.cleaned_data
    progress = _progress(request, action_request, values["nonce"])
    outcome, cursor = _act(job_filter, action_request, values["cursor"] or None, values["jobs"], progress)
    verb = ACTIONS[action].done
    if cursor is None and not outcome.skipped and outcome.changed == values["total"]:
        return toast(f"{verb} {counted(outcome.changed, 'job')}.")
    total = values["total"] or 0
    context: dict[str, Any] = {
        "verb": verb,
        "outcome": outcome,
        "skipped": outcome.skipped.most_common(),
        "total": total,
        "gone": max(total - outcome.matched, 0) if cursor is None else 0,
    }
    if cursor is not None:
        context["next_step"] = request.POST.dict() | {"cursor": cursor}
    return render(request, "jobs/_outcome.html", context)


def _progress(request: PageRequest, action_request: actions.Request, nonce: str) -> Progress:
    """A dialog that is sent again is the same action, unless more than its reason has been changed."""
    if not nonce:
        return Progress()
    content = (request.user.id, nonce, replace(action_request, reason=""))
    return SavedProgress(hashlib.sha256(repr(content).encode()).hexdigest())


@waits.resumable
def _act(
    job_filter: JobFilter,
    action_request: actions.Request,
    cursor: str | None,
    signed: str,
    progress: Progress,
) -> waits.Steps[tuple[Outcome, str | None]]:
    """Act for one short step. Return the outcome so far, and the cursor of the next step if there is one.

    The newest jobs go first, so that a freed slot is not handed to a job that is about to be stopped.
    """
    deadline = time.monotonic() + STEP_SECONDS
    outcome = progress.outcome()
    enough = outcome.matched + STEP_JOBS
    for batch in search.batches(job_filter, cursor=cursor, unfinished=not job_filter.ids):
        keys = confirmation.keep_signed(signed, batch.keys) if signed else batch.keys
        outcome = yield from actions.acting(job_filter.user, action_request, keys, progress)
        if time.monotonic() > deadline or outcome.matched >= enough:
            return outcome, batch.cursor
    return outcome, None
