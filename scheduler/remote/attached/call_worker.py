"""The worker's side of `calls`."""

from __future__ import annotations

import logging
import time
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any

from caraway.errors import CarawayError, Conflict
from caraway.language.old_strings import to_old
from scheduler import db
from scheduler.accounts import keys
from scheduler.models import AttachedPool, Job, PoolOwner, RemoteCall, Schedd
from scheduler.models.jobs import job_label
from scheduler.remote.attached import credentials
from scheduler.remote.attached.job_rows import MOST_NAMES
from scheduler.remote.attached.schedd_poll import PROJECTION, Memory, Pass, numbers_of
from scheduler.remote.backends.base import RemoteError
from scheduler.remote.htcondor.bindings_client import Link, link_to

log = logging.getLogger(__name__)

_ACTIONS = {"forget": "RemoveX"}
_REFUSALS = {
    "TotalNotFound": "HTCondor no longer has it in its queue.",
    "TotalBadStatus": "HTCondor says that its state forbids this.",
    "TotalAlreadyDone": "HTCondor says that this was done already.",
    "TotalPermissionDenied": "HTCondor refuses: its state forbids this, or the token may not act on it.",
    "TotalError": "HTCondor met an error.",
}


def link_of(pool: AttachedPool, owner: PoolOwner | None = None) -> Link:
    """As the owner, where an admin has given their token."""
    token = keys.unseal((owner and owner.sealed_token) or pool.sealed_token)
    credentials.subject_of(token)  # says so if it has expired
    return link_to(pool.collector, token)


def answer_calls() -> None:
    for call in RemoteCall.objects.filter(answer__isnull=True).select_related("pool").order_by("id"):
        answer: dict[str, Any]
        try:
            if call.expires_at < time.time():
                raise Conflict(f"{call.pool} is slow to answer, so this was not tried.")
            is_test = call.request["kind"] == "test"
            answer = {"result": _findings(call.pool) if is_test else _act(call.request)}
        except CarawayError as error:
            answer = {"error": str(error)}
        except Exception:  # left unanswered, it would be tried again, and hold up every pass
            log.exception("Cannot answer a call to %s", call.pool)
            answer = {"error": "Caraway met a fault: see its log."}
        with db.writing():
            RemoteCall.objects.filter(id=call.id).update(answer=answer)


def _findings(pool: AttachedPool) -> list[tuple[bool, str]]:
    link = link_of(pool)
    user = link.call("diagnose")
    findings = [(True, f"The collector takes the token, as {user}.")]
    if not (schedds := link.call("schedds")):
        findings.append((False, "The collector lists no schedd."))
    for schedd in schedds[:20]:
        try:
            for level in ("READ", "WRITE"):
                link.call("diagnose", schedd=schedd, level=level)
            findings.append((True, f"The schedd {schedd} lets it read and write."))
            if not link.call("knows", schedd=schedd, user=user):
                advice = f"so it can change no job there. Run: condor_qusers -add {user}"
                findings.append((False, f"The schedd {schedd} has no record of {user}, {advice}"))
        except RemoteError as error:
            findings.append((False, str(error)))
    return findings


def _act(request: dict[str, Any]) -> dict[str, int]:
    """The refusals, by cause."""
    schedd = Schedd.objects.select_related("pool").get(id=request["schedd"])
    link = link_of(schedd.pool, PoolOwner.objects.get(id=request["owner"]))
    mirror = Pass(schedd, link_of(schedd.pool), Memory(since=1))
    # A schedd that was made anew uses its numbers again, and the pool's token may act on anyone's job
    present = mirror.still_there(request["keys"])
    labels = {key: job_label(number) for key, number in numbers_of(present).items()}
    refused = Counter({_REFUSALS["TotalNotFound"]: len(request["keys"]) - len(labels)})
    if labels:
        refused.update(_change(link, schedd, labels, request))
    with suppress(RemoteError):  # it is done, and the next pass will show that
        mirror.refresh(request["keys"])
    return +refused


def _change(link: Link, schedd: Schedd, labels: dict[int, str], request: dict[str, Any]) -> dict[str, int]:
    action, ids = request["action"], list(labels.values())
    if edits := request["edits"]:
        link.call("edit", schedd=schedd.name, ids=ids, attributes={it: to_old(edits[it]) for it in edits})
        _mirror_too(schedd.pool, list(edits))
    if action == "priority":
        wanted = defaultdict(list)
        for key, priority in Job.objects.filter(id__in=labels).values_list("id", "priority"):
            new = (priority if request["set"] is None else request["set"]) + request["add"]
            wanted[max(-(2**31), min(new, 2**31 - 1))].append(labels[key])
        for priority, alike in wanted.items():
            link.call("edit", schedd=schedd.name, ids=alike, attributes={"JobPrio": str(priority)})
    elif action != "edit":
        name = _ACTIONS.get(action, action.capitalize()) + "Fast" * (action == "vacate" and request["fast"])
        why = {"reason": request["reason"], "subcode": request["subcode"]}
        totals = link.call("act", schedd=schedd.name, action=name, ids=ids, **why)
        return {cause: totals[total] for total, cause in _REFUSALS.items()}
    return {}


def _mirror_too(pool: AttachedPool, names: list[str]) -> None:
    """What a user sets here, they expect to see here."""
    known = {name.lower() for name in (*PROJECTION, *pool.attributes.split())}
    room = max(MOST_NAMES - len(pool.attributes.split()), 0)
    if new := [name for name in names if name.lower() not in known][:room]:
        pool.attributes = " ".join([*pool.attributes.split(), *new])
        with db.writing():
            pool.save(update_fields=["attributes"])
