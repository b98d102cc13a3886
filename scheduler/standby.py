"""Standby: the state of a restored or copied pool until an admin makes it take over.

The original went on after the copy was taken, and may still be running. So the copy calls nothing remote,
gives out no id that the original may have given, and starts no job that the original may have run.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from datetime import datetime

from django.db.models import Q
from django.utils import timezone

from caraway.errors import Conflict
from caraway.protocol.hold_codes import HoldCode
from scheduler import db, signals
from scheduler.db import sequences
from scheduler.jobs import lifecycle
from scheduler.jobs.ads import JobAd
from scheduler.jobs.ledger import Ledger, open_ledger, with_clusters
from scheduler.models import (
    AgentRequest,
    Event,
    Job,
    Launch,
    Machine,
    Node,
    PoolState,
    Run,
    SiteRule,
    State,
    Submission,
    Upload,
)
from scheduler.models.jobs import CLUSTERS_PER_SCHEDD, JobQuerySet
from scheduler.models.submissions import Universe
from scheduler.policy.verdicts import NEVER_RELEASED

log = logging.getLogger(__name__)

MEANING = "It calls no EC2 or attached pool, and sends no mail or webhook."
REMEDY = "Once the original is stopped for good, run `caraway take-over`, or use Take over in the admin site."

_ID_GAP = 10**9
_IDS_A_SECOND = 10_000  # more than a pool gives out
_CLUSTER_GAP = 10_000  # people type these ids, so it is small
_CHUNK = 2000
_NODE_STATES_WITH_WORK = (
    Node.State.PRE_DUE, Node.State.PRE, Node.State.READY, Node.State.SUBMITTING, Node.State.POST_DUE,
    Node.State.POST, Node.State.DEFERRED,
)  # fmt: skip


def reason() -> str:
    """Why this is a copy. Empty if it is the pool."""
    return PoolState.objects.values_list("standby_reason", flat=True).first() or ""


def explanation() -> str:
    """What to tell an admin of the standby: why, what it means and how to end it. Empty if not on standby."""
    why = reason()
    return f"{why} {MEANING} {REMEDY}" if why else ""


def begin(what: str, taken_at: float | None = None, ids_seen: int = 0) -> None:
    """Go on standby: hold the jobs that the original may have run, and skip the ids it may have used.

    `what` is the reason, as a sentence that lacks only its date. `ids_seen` is the highest id that the
    original is known to have given out.
    """
    with db.writing():
        state = PoolState.load()
        now = time.time()
        taken_at = taken_at or state.listening_at or now
        when = datetime.fromtimestamp(taken_at, timezone.get_default_timezone())
        why = f"{what} {when:%Y-%m-%d %H:%M %Z}."
        PoolState.objects.update(standby_reason=why, accounted_at=now)
        Machine.objects.update(connection="")
        busy = Run.objects.unended().values("machine")
        Machine.objects.filter(id__in=busy, in_doubt_since=None).update(in_doubt_since=taken_at)
        _change_all(_may_have_run(), "restore", lifecycle.hold_after_restore)
        _change_all(_may_have_been_released(), "restore", lifecycle.hold_after_restore)
        _skip_ids(state.last_cluster, now - taken_at, ids_seen)  # last, as PostgreSQL would not undo it
        signals.announce(signals.MACHINES)
    log.warning("%s", explanation())


def cluster_gap(last_cluster: int, age: float) -> int:
    """How many cluster ids to skip, since user logs and file names hold those given out after the backup.

    It grows by one for each second of the backup's age, so a second restore of one file also clears the ids
    given out after the first. It never takes more than a tenth of the ids that are left.
    """
    return min(_CLUSTER_GAP + max(int(age), 0), (CLUSTERS_PER_SCHEDD - last_cluster) // 10)


def _skip_ids(last_cluster: int, age: float, ids_seen: int) -> None:
    """Skip far for the ids that only agents see, and less far for those in users' links and scripts."""
    small_gap = cluster_gap(last_cluster, age)
    large_gap = _ID_GAP + int(max(age, 0) * _IDS_A_SECOND)
    PoolState.objects.update(last_cluster=last_cluster + small_gap)
    for table in (Run._meta.db_table, Event._meta.db_table, AgentRequest._meta.db_table):
        sequences.continue_after(table, max(sequences.last_id(table), ids_seen) + large_gap)
    for table in (Submission._meta.db_table, Upload._meta.db_table):
        sequences.continue_after(table, sequences.last_id(table) + small_gap)


def _may_have_run() -> JobQuerySet:
    """Idle jobs, and DAGs with work to start. Agents and back ends report on the jobs that they have."""
    launched = Launch.objects.open().exclude(remote_id="").values("job")
    is_dag = Q(cluster__universe=Universe.SCHEDULER)
    waiting = Q(state=State.IDLE) & ~is_dag & ~Q(id__in=launched)
    # The original may have sent these to another machine
    doubted = Q(state=State.RUNNING, run=None, id__in=Run.objects.filter(doubted=True).values("job"))
    busy_nodes = Node.objects.filter(Q(state__in=_NODE_STATES_WITH_WORK) | Q(stale=True), dag__ended_at=None)
    busy_dags = Q(state__in=(State.IDLE, State.RUNNING), cluster__in=busy_nodes.values("dag__controller"))
    return Job.objects.published().own().filter(waiting | doubted | busy_dags, left_at=None)


def _may_have_been_released() -> JobQuerySet:
    """Held jobs that a rule can release. It may have done so in the original, and would again here."""
    held = Job.objects.queue().own().filter(state=State.HELD)
    releasable = held.exclude(hold_code__in=(*NEVER_RELEASED, HoldCode.PoolRestored))
    if SiteRule.objects.filter(kind=SiteRule.Kind.RELEASE).exists():
        return releasable
    with_policy = with_clusters(releasable.filter(has_policy=True))
    keys = [job.id for job in with_policy if JobAd(job).get("periodicrelease", "false") != "false"]
    return Job.objects.filter(id__in=db.listed(keys))


def held_jobs() -> JobQuerySet:
    return Job.objects.own().filter(state=State.HELD, hold_code=HoldCode.PoolRestored)


def _change_all(jobs: JobQuerySet, actor: str, change: Callable[[Ledger, Job], None]) -> None:
    """Apply a lifecycle function to each job. Call with the writer's lock."""
    for keys in db.chunks(list(jobs.values_list("id", flat=True)), _CHUNK):
        with open_ledger(actor) as ledger:
            for job in ledger.load_representatives(keys):
                change(ledger, job)


def end(actor: str, release: bool) -> None:
    """Make this copy the pool. With `release`, undo the holds that `begin` set."""
    with db.writing():
        if not PoolState.objects.exclude(standby_reason="").update(standby_reason=""):
            raise Conflict("This is the pool already, and not a copy of it.")
        if release:
            Machine.objects.update(in_doubt_since=None)
            _change_all(held_jobs(), actor, lifecycle.undo_hold_after_restore)
        for task in (signals.TEND_GRID, signals.MIRROR, signals.SEND_NOTIFICATIONS):
            signals.wake(task)
        signals.announce(signals.MACHINES)
    log.info("%s made this copy the pool.", actor)
