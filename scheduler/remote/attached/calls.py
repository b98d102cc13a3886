"""What users ask of an attached pool. The request is a row, which a worker answers while they wait."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from caraway.errors import NOT_YOURS, CarawayError, Conflict
from caraway.language.values import Ad
from scheduler import db, signals, waits
from scheduler.accounts import access
from scheduler.jobs.transitions import Move, next_state
from scheduler.maintenance import standby
from scheduler.models import AttachedPool, Job, RemoteCall, Schedd, User
from scheduler.models.jobs import schedd_of_key

PATIENCE_SECONDS = 30
_EDITING = ("edit", "release")
_MOVES = {move.value: move for move in Move}


def ask(pool: AttachedPool, request: dict[str, Any]) -> waits.Steps[Any]:
    if notice := standby.notice():
        raise Conflict(notice)
    with db.writing():
        call = RemoteCall.objects.create(
            pool=pool, request=request, expires_at=time.time() + PATIENCE_SECONDS
        )
        signals.wake(signals.MIRROR)
    row = RemoteCall.objects.filter(id=call.id)
    try:
        answer = yield from waits.until(row.values_list("answer", flat=True).first, 2 * PATIENCE_SECONDS)
    finally:
        with db.writing():
            row.delete()
    if answer is None:
        raise Conflict(f"{pool} has not answered. If it does this after all, the job will show it.")
    if "error" in answer:
        raise Conflict(answer["error"])
    return answer["result"]


def test_connection(pool: AttachedPool) -> waits.Steps[list[tuple[bool, str]]]:
    """Each finding, and whether it is good."""
    try:
        return [(good, text) for good, text in (yield from ask(pool, {"kind": "test"}))]
    except Conflict as failure:
        return [(False, str(failure))]


def act(
    by: User, keys: Iterable[int], action: str, reason: str, edits: Ad, **details: Any
) -> waits.Steps[tuple[int, Counter[str]]]:
    """How many jobs HTCondor changed, and why it or we left the others. The mirror shows it on return."""
    changed, skipped, groups = 0, Counter[str](), defaultdict[tuple[int, int], list[int]](list)
    rows = Job.objects.filter(id__in=list(keys)).values_list(
        "id", "owner", "state", "left_at", "cluster__remote__owner"
    )
    for key, user, state, left_at, owner in rows:
        try:
            if not access.controls(by, user):
                raise Conflict(NOT_YOURS)
            if action in _MOVES:
                next_state(state, _MOVES[action])
            if left_at is not None:
                raise Conflict(f"Cannot {action} a job that has left the queue.")
            groups[schedd_of_key(key), owner].append(key)
        except Conflict as refusal:
            skipped[str(refusal)] += 1
    for (schedd_id, owner), group in groups.items():
        request = {"kind": "act", "schedd": schedd_id, "owner": owner, "keys": group, "action": action}
        try:
            pool = Schedd.objects.select_related("pool").get(id=schedd_id).pool
            refused = yield from ask(
                pool, request | {"reason": reason, "edits": edits if action in _EDITING else {}, **details}
            )
        except CarawayError as failure:
            refused = {str(failure): len(group)}
        skipped.update(refused)
        changed += len(group) - sum(refused.values())
    return changed, skipped
