"""What users ask of an attached pool.

Only the mirror's worker talks to HTCondor. So a request is saved as a RemoteCall, and the user waits while
`call_worker` answers it.
"""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from caraway.errors import NOT_YOURS, CarawayError, Conflict
from caraway.language.values import Ad
from scheduler import db, signals, standby, waits
from scheduler.accounts import access
from scheduler.jobs.transitions import Move, next_state
from scheduler.models import AttachedPool, Job, RemoteCall, Schedd, User
from scheduler.models.jobs import schedd_of_key

START_SECONDS = 30  # within which the worker must begin a call, and as long again for its answer
_ACTIONS_WITH_EDITS = ("edit", "release")
_MOVES = {move.value: move for move in Move}


class JobAction(NamedTuple):
    """An action that has been checked. The fields after `edits` are those of `actions.Request`."""

    action: str
    reason: str
    edits: Ad
    subcode: int
    set: int | None
    add: int
    fast: bool


def _call(pool: AttachedPool, request: dict[str, Any]) -> waits.Steps[Any]:
    """Wait for the worker's result, or raise Conflict."""
    if notice := standby.explanation():
        raise Conflict(notice)
    with db.writing():
        call = RemoteCall.objects.create(pool=pool, request=request, expires_at=time.time() + START_SECONDS)
        signals.wake(signals.MIRROR)
    row = RemoteCall.objects.filter(id=call.id)
    try:
        answer = yield from waits.until(row.values_list("answer", flat=True).first, 2 * START_SECONDS)
    finally:
        with db.writing():
            row.delete()
    if answer is None:
        raise Conflict(f"{pool} has not answered. If it does this after all, the job will show it.")
    if "error" in answer:
        raise Conflict(answer["error"])
    return answer["result"]


def test_connection(pool: AttachedPool) -> waits.Steps[list[tuple[bool, str]]]:
    """Try the pool's token at each daemon. Returns whether each finding is good, and its text."""
    try:
        findings = yield from _call(pool, {"kind": "test"})
    except Conflict as failure:
        return [(False, str(failure))]
    return [(good, text) for good, text in findings]


def act(by: User, keys: Iterable[int], action: JobAction) -> waits.Steps[tuple[int, Counter[str]]]:
    """Have HTCondor act on mirrored jobs. The mirror shows the result by the time that this returns.

    Returns how many jobs were changed, and how many were skipped for each cause.
    """
    if action.action not in _ACTIONS_WITH_EDITS:
        action = action._replace(edits={})
    skipped = Counter[str]()
    by_schedd_and_owner = defaultdict[tuple[int, int], list[int]](list)
    jobs = Job.objects.filter(id__in=list(keys))
    for key, user_id, state, left_at, owner_id in jobs.values_list(
        "id", "owner", "state", "left_at", "cluster__remote__owner"
    ):
        try:
            _check_allowed(by, action.action, user_id, state, left_at)
        except Conflict as refusal:
            skipped[str(refusal)] += 1
        else:
            by_schedd_and_owner[schedd_of_key(key), owner_id].append(key)
    changed = 0
    for (schedd_id, owner_id), group in by_schedd_and_owner.items():
        request = {"kind": "act", "schedd": schedd_id, "owner": owner_id, "keys": group, **action._asdict()}
        try:
            pool = Schedd.objects.select_related("pool").get(id=schedd_id).pool
            refused = yield from _call(pool, request)
        except CarawayError as failure:
            refused = {str(failure): len(group)}
        skipped.update(refused)
        changed += len(group) - sum(refused.values())
    return changed, skipped


def _check_allowed(by: User, action: str, user_id: int, state: int, left_at: float | None) -> None:
    """Raise Conflict as this pool would for a job of its own, without troubling HTCondor."""
    if not access.controls(by, user_id):
        raise Conflict(NOT_YOURS)
    if action in _MOVES:
        next_state(state, _MOVES[action])
    if left_at is not None:
        raise Conflict(f"Cannot {action} a job that has left the queue.")
