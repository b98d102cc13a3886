"""Answers the requests that `calls` has saved, by calling HTCondor. It runs in the mirror's worker."""

from __future__ import annotations

import logging
import time
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any

from caraway.errors import CarawayError, Conflict
from scheduler import db
from scheduler.models import AttachedPool, Job, PoolOwner, RemoteCall, Schedd
from scheduler.models.jobs import job_label
from scheduler.remote.attached import credentials, probes
from scheduler.remote.attached.job_rows import MOST_ATTRIBUTES
from scheduler.remote.attached.schedd_poll import PROJECTION, Progress, ScheddPoll, remote_keys
from scheduler.remote.errors import RemoteError
from scheduler.remote.htcondor.bindings_client import BindingsClient
from scheduler.remote.htcondor.old_syntax import for_schedd

log = logging.getLogger(__name__)

_ABANDONED_SECONDS = 600
_MOST_TESTED_SCHEDDS = 20
# The totals that a schedd gives for an action, each with what to tell the user
_REFUSALS = {
    "TotalNotFound": "HTCondor no longer has it in its queue.",
    "TotalBadStatus": "HTCondor says that its state forbids this.",
    "TotalAlreadyDone": "HTCondor says that this was done already.",
    "TotalPermissionDenied": "HTCondor refuses: its state forbids this, or the token may not act on it.",
    "TotalError": "HTCondor met an error.",
}


def answer_calls() -> None:
    for call in RemoteCall.objects.filter(answer__isnull=True).select_related("pool").order_by("id"):
        answer: dict[str, Any]
        try:
            answer = {"result": _result_of(call)}
        except CarawayError as error:
            answer = {"error": str(error)}
        except Exception:  # left unanswered, the call would be tried again, and hold up every poll
            log.exception("Cannot answer a call to %s", call.pool)
            answer = {"error": "Caraway met a fault: see its log."}
        with db.writing():
            RemoteCall.objects.filter(id=call.id).update(answer=answer)


def delete_abandoned_calls() -> None:
    """A caller deletes its own call, unless its process dies first."""
    abandoned = RemoteCall.objects.filter(expires_at__lt=time.time() - _ABANDONED_SECONDS)
    if abandoned.exists():
        with db.writing():
            abandoned.delete()


def _result_of(call: RemoteCall) -> object:
    if call.expires_at < time.time():
        raise Conflict(f"{call.pool} is slow to answer, so this was not tried.")
    if call.request["kind"] == "test":
        return _test_connection(call.pool)
    return _act(call.request)


def _test_connection(pool: AttachedPool) -> list[tuple[bool, str]]:
    client = credentials.client_of(pool)
    user = client.call("diagnose")
    findings = [(True, f"The collector takes the token, as {user}.")]
    schedds = client.call("schedds")
    if not schedds:
        findings.append((False, "The collector lists no schedd."))
    for schedd in schedds[:_MOST_TESTED_SCHEDDS]:
        try:
            for level in ("READ", "WRITE"):
                client.call("diagnose", schedd=schedd, level=level)
            findings.append((True, f"The schedd {schedd} lets it read and write."))
            if not client.call("has_user", schedd=schedd, user=user):
                advice = f"so it can change no job there. Run: condor_qusers -add {user}"
                findings.append((False, f"The schedd {schedd} has no record of {user}, {advice}"))
        except RemoteError as error:
            findings.append((False, str(error)))
    return findings


def _require_answering(schedd: Schedd) -> None:
    """Raise Conflict if the schedd hangs. A request would hold up the worker, and might be done later."""
    try:
        if schedd.trouble:
            raise Conflict(schedd.trouble)
        probes.quick_call(schedd, credentials.client_of(schedd.pool), "summary")
    except CarawayError as error:
        raise Conflict(f"This was not tried. {error}") from None


def _act(request: dict[str, Any]) -> dict[str, int]:
    """Act on one owner's jobs at one schedd, and mirror the result. Returns the refusals by cause."""
    keys = request["keys"]
    schedd = Schedd.objects.select_related("pool").get(id=request["schedd"])
    _require_answering(schedd)
    client = credentials.client_of(schedd.pool, PoolOwner.objects.get(id=request["owner"]))
    # A schedd that was made anew uses its numbers again, and the pool's token may act on anyone's job
    present = _poll_of(schedd).reread(keys)
    remote_ids = {key: job_label(remote_key) for key, remote_key in remote_keys(present).items()}
    refused = Counter({_REFUSALS["TotalNotFound"]: len(keys) - len(remote_ids)})
    if remote_ids:
        refused.update(_send_action(client, schedd, remote_ids, request))
    with suppress(RemoteError):  # the action is done, and the next poll will show that
        _poll_of(schedd).refresh(keys)  # a new poll, since an edit may have added an attribute to mirror
    return {cause: count for cause, count in refused.items() if count > 0}


def _poll_of(schedd: Schedd) -> ScheddPoll:
    return ScheddPoll(schedd, credentials.client_of(schedd.pool), Progress(since=1))  # not a first poll


def _send_action(
    client: BindingsClient, schedd: Schedd, remote_ids: dict[int, str], request: dict[str, Any]
) -> dict[str, int]:
    ids = list(remote_ids.values())
    if edits := request["edits"]:
        attributes = {name: for_schedd(name, text) for name, text in edits.items()}
        client.call("edit", schedd=schedd.name, ids=ids, attributes=attributes)
        _add_to_mirrored_attributes(schedd.pool, list(edits))
    if request["action"] == "edit":
        return {}
    if request["action"] == "priority":
        _set_priorities(client, schedd, remote_ids, request)
        return {}
    totals = client.call(
        "act",
        schedd=schedd.name,
        action=_htcondor_action(request),
        ids=ids,
        reason=request["reason"],
        subcode=request["subcode"],
    )
    return {cause: totals[total] for total, cause in _REFUSALS.items()}


def _htcondor_action(request: dict[str, Any]) -> str:
    """The name of a member of `htcondor2.JobAction`."""
    action: str = request["action"]
    if action == "forget":
        return "RemoveX"
    if action == "vacate" and request["fast"]:
        return "VacateFast"
    return action.capitalize()


def _set_priorities(
    client: BindingsClient, schedd: Schedd, remote_ids: dict[int, str], request: dict[str, Any]
) -> None:
    ids_by_priority = defaultdict(list)
    for key, present in Job.objects.filter(id__in=remote_ids).values_list("id", "priority"):
        base = present if request["set"] is None else request["set"]
        priority = max(-(2**31), min(base + request["add"], 2**31 - 1))
        ids_by_priority[priority].append(remote_ids[key])
    for priority, ids in ids_by_priority.items():
        client.call("edit", schedd=schedd.name, ids=ids, attributes={"JobPrio": str(priority)})


def _add_to_mirrored_attributes(pool: AttachedPool, names: list[str]) -> None:
    """Mirror the attributes that a user has set from here, since they expect to see them here."""
    extra = pool.attributes.split()
    known = {name.lower() for name in (*PROJECTION, *extra)}
    room = max(MOST_ATTRIBUTES - len(extra), 0)
    new = [name for name in names if name.lower() not in known][:room]
    if new:
        pool.attributes = " ".join([*extra, *new])
        with db.writing():
            pool.save(update_fields=["attributes"])
