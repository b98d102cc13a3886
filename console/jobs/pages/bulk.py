"""Acting on ticked jobs, or on all that match: a confirmation, steps that show progress, and the result."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from itertools import accumulate
from typing import Any

from django.contrib.auth.decorators import login_required
from django.core import signing
from django.http import HttpResponse, QueryDict
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_http_methods

from caraway.errors import BadInput
from caraway.language.old_strings import to_old
from caraway.language.prose import counted
from console.common.submissions import find_submission
from console.common.toasts import toast
from console.jobs import confirmation, descriptions, search
from console.jobs.filters import JobFilter, refuse_unknown
from console.jobs.forms import OFFERS, ActionForm
from console.live.pages import PageRequest
from scheduler import waits
from scheduler.accounts import access
from scheduler.jobs.ads import JobAd
from scheduler.jobs.queries import controlled_job
from scheduler.models import State
from scheduler.operations import actions
from scheduler.operations.actions import Outcome

STEP_SECONDS = 0.5
STEP_JOBS = 10_000
NAMED = 12  # ticked jobs or owners that a confirmation lists


@login_required
@require_http_methods(["GET", "POST"])
def act_on_jobs(request: PageRequest, word: str) -> HttpResponse:
    ticked = tuple(request.GET.getlist("id"))
    if ticked:  # they are acted on even if they have since ceased to match
        wanted = JobFilter.read(request.user, QueryDict(), ids=ticked, controlled=True)
    else:
        refuse_unknown(request.GET)
        wanted = JobFilter.read(request.user, request.GET, controlled=True)
    return _step(request, word, wanted) if request.method == "POST" else _confirmation(request, word, wanted)


def _names_one_job(wanted: JobFilter) -> bool:
    return len(wanted.ids) == 1 and "." in wanted.ids[0]


def _matches_others(wanted: JobFilter, own: int) -> bool:
    """Whether jobs that the user may not change match too."""
    if access.operates(wanted.user):
        return False
    everyones = search.batches(replace(wanted, controlled=False), unfinished=not wanted.ids)
    return any(count > own for count in accumulate(len(batch.keys) for batch in everyones))


def _confirmation(request: PageRequest, word: str, wanted: JobFilter) -> HttpResponse:
    offer = OFFERS[word]
    keys, states, owners, numbers = list[int](), Counter[int](), set[str](), set[float]()
    for batch in search.batches(wanted, ["JobStatus", "Owner", *offer.reads], unfinished=not wanted.ids):
        keys += batch.keys
        states.update(batch.values[0])
        owners.update(batch.values[1])
        numbers |= {value for column in batch.values[2:] for value in column if type(value) is int}
    count = len(keys)
    others = _matches_others(wanted, count)
    edited = (
        controlled_job(request.user, wanted.ids[0]) if word == "edit" and _names_one_job(wanted) else None
    )
    if not count and others:
        return toast("The jobs that match belong to other users, so you can change none.", "warning")
    if not count:
        return toast("No job in the queue matches, so there is nothing to change.", "warning")
    subject = f"job {wanted.ids[0]}" if _names_one_job(wanted) else counted(count, "job")
    terms = _terms(wanted)
    unfiltered = not terms and not wanted.ids
    if owners != {request.user.username} and not wanted.owner:
        terms.append(("Belonging to", _some_of(sorted(owners))))
    context = {
        "word": word,
        "question": offer.question.format(subject),
        "offer": offer,
        "ticked": bool(wanted.ids),
        "states": [(State(state).word, number) for state, number in states.most_common()],
        "total": count,
        "terms": terms,
        "unfiltered": unfiltered,
        "others": others,
        "cursor": max(keys) + 1,
        "jobs": confirmation.seal(keys),
        "highest": max(numbers, default=0),
        "doubled": max(numbers, default=512) * 2,
    }
    if edited:
        name = request.GET.get("name", "")
        context |= {"label": edited.label, "name": name, "value": to_old(JobAd(edited).get(name.lower(), ""))}
    return render(request, "jobs/_confirm.html", context)


def _terms(wanted: JobFilter) -> list[tuple[str, str]]:
    """The filter in words, each with its label."""
    terms = {
        "Ticked": _some_of(wanted.ids) if len(wanted.ids) > 1 else "",
        "Pool": wanted.other_pool,
        "Submission": wanted.submission and f"#{wanted.submission} {find_submission(wanted.submission).name}",
        "State": "" if wanted.state == "queue" else wanted.state.capitalize(),
        "Text": wanted.q,
        "Constraint": to_old(wanted.constraint),
        "Owner": wanted.owner,
        "Submitted from": wanted.since and _moment(wanted.since),
        "Submitted before": wanted.until and _moment(wanted.until),
        "Only": wanted.cause and descriptions.filter_cause(wanted.cause),
    }
    return [(label, text) for label, text in terms.items() if text]


def _moment(moment: datetime) -> str:
    return f"{timezone.localtime(moment):%Y-%m-%d %H:%M %Z}"


def _some_of(names: Sequence[str]) -> str:
    rest = len(names) - NAMED
    return ", ".join(names[:NAMED]) + (f" and {rest:,} more" if rest > 0 else "")


def _step(request: PageRequest, word: str, wanted: JobFilter) -> HttpResponse:
    """Act for a short while. If jobs remain, the answer asks for the next step by itself."""
    form = ActionForm(request.POST)
    order, given = form.request(word), form.cleaned_data
    outcome = _unsealed(request.POST.get("outcome", ""))
    outcome, cursor = _act(wanted, order, given["cursor"] or None, given["jobs"], outcome)
    verb = OFFERS[word].done
    if cursor is None and not outcome.skipped and outcome.changed == given["total"]:
        return toast(f"{verb} {counted(outcome.changed, 'job')}.")
    context: dict[str, Any] = {
        "verb": verb,
        "outcome": outcome,
        "skipped": outcome.skipped.most_common(10),
        "total": given["total"] or 0,
        "gone": max((given["total"] or 0) - outcome.matched, 0) if cursor is None else 0,
    }
    if cursor is not None:
        sealed = signing.dumps([outcome.matched, outcome.changed, outcome.skipped])
        context["onward"] = request.POST.dict() | {"cursor": cursor, "outcome": sealed}
    return render(request, "jobs/_outcome.html", context)


@waits.resumable
def _act(
    wanted: JobFilter, order: actions.Request, cursor: str | None, sealed: str, outcome: Outcome
) -> waits.Steps[tuple[Outcome, str | None]]:
    """Add to the outcome for one short step, and give it with the cursor of the next step, if any.

    Newest first, so that a slot which a job gives up is not handed to one that is about to be stopped.
    """
    ends, enough = time.monotonic() + STEP_SECONDS, outcome.matched + STEP_JOBS
    for batch in search.batches(wanted, cursor=cursor, unfinished=not wanted.ids):
        keys = confirmation.among(sealed, batch.keys) if sealed else batch.keys
        done = yield from actions.acting(wanted.user, order, keys)
        outcome.matched += done.matched
        outcome.changed += done.changed
        outcome.skipped.update(done.skipped)
        if time.monotonic() > ends or outcome.matched >= enough:
            return outcome, batch.cursor
    return outcome, None


def _unsealed(sealed: str) -> Outcome:
    try:
        matched, changed, skipped = signing.loads(sealed) if sealed else (0, 0, {})
    except signing.BadSignature:
        raise BadInput("The count so far is not one that this server gave out.") from None
    return Outcome(matched, changed, Counter(skipped))
