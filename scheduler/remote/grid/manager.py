"""The grid manager: gives each idle grid job a launch, and starts a poll for each batch that is due.

A launch's token is committed before its first call, and a launch that may exist is polled for before it is
made again. So a crash at any point neither repeats a launch nor forgets one.
"""

from __future__ import annotations

import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from django.core.cache import cache
from django.db.models import F, Min, Q

from caraway.errors import CarawayError
from caraway.language.submit.commands.grid import REPORTED
from scheduler import background, db, signals
from scheduler.jobs import lifecycle
from scheduler.jobs.ads import JobAd
from scheduler.jobs.ledger import open_ledger
from scheduler.models import AgentRequest, Job, Launch
from scheduler.models.jobs import PROCS_PER_CLUSTER, JobQuerySet
from scheduler.models.submissions import Universe
from scheduler.remote.backends import resources
from scheduler.remote.errors import PermanentError
from scheduler.remote.grid import reconciler, reservations
from scheduler.remote.grid.batch_poll import (
    ACTOR,
    AWAITING_FILES,
    LONGEST_SLEEP,
    SHORTEST_INTERVAL,
    BatchPoll,
)
from scheduler.remote.grid.reservations import Reservation
from scheduler.remote.htcondor import bindings_client

BATCH_SIZE = 500
TRANSFER_QUEUE_SECONDS = 5  # that a launch may wait behind others' transfers before it gets its own thread
_DUE_AT = "grid:resting"  # the cache key of when there is next something to do
_wake_up = threading.Event()


def is_due() -> bool:
    """Whether `poll` has anything to do. It makes no query."""
    return bool(time.time() >= cache.get(_DUE_AT, 0))


def poll_in_background() -> None:
    """Each batch gets a thread, so that a slow resource or transfer holds up no other."""
    _wake_up.set()
    background.on_thread("grid", partial(poll, background.on_thread))


def poll(start: background.Start = background.inline) -> None:
    """Poll the launches that are due, and keep doing so for as long as any thread is at work on some."""
    with db.one_at_a_time("grid"):
        while _start_due_batches(start):
            _wake_up.wait(SHORTEST_INTERVAL)
        due_at = _next_due_at()
        cache.set(_DUE_AT, due_at, timeout=LONGEST_SLEEP)
        if due_at <= time.time():
            signals.wake(signals.TEND_GRID)


def _next_due_at() -> float:
    if _unlaunched().exists():
        return 0
    latest = time.time() + LONGEST_SLEEP
    soonest: float | None = Launch.objects.open().aggregate(at=Min("look_at"))["at"]
    return latest if soonest is None else min(soonest, latest)


def _start_due_batches(start: background.Start) -> bool:
    """Returns whether any thread is, or just was, at work on a launch."""
    _wake_up.clear()
    _create_launches()
    reserved = reservations.reserved_ids()
    for batch in _due_batches(reserved):
        reservation = Reservation(batch)
        if reservation.acquire():
            try:
                start(reservation, partial(_poll_batch, batch, reservation))
            except BaseException:
                reservation.release()
                raise
    return bool(reserved or reservations.reserved_ids())


def _poll_batch(batch: list[Launch], reservation: Reservation) -> None:
    try:
        BatchPoll(batch, reservation, TRANSFER_QUEUE_SECONDS).run()
    finally:
        bindings_client.release_clients()
        reservation.release()
    _wake_up.set()


def _unlaunched() -> JobQuerySet:
    return Job.objects.unclustered().filter(
        due_at__lte=time.time(), away=False, cluster__universe=Universe.GRID
    )


def _create_launches() -> None:
    """Record a launch for each idle grid job that has none, or hold it if its resource is not allowed."""
    if not _unlaunched().exists():
        return
    with open_ledger(ACTOR) as ledger:
        launches = []
        for job in ledger.load(_unlaunched().order_by("-priority", "id")[:BATCH_SIZE]):
            ad = JobAd(job)
            try:
                resource = resources.allowed_resource(ad)
            except CarawayError as refusal:
                reconciler.hold_for(ledger, job, PermanentError(str(refusal)))
                continue
            lifecycle.open_launch(ledger, job, stale_attributes=REPORTED)
            launch = Launch(
                job=job,
                job_state=job.state,
                owner_id=job.owner_id,
                resource=resource,
                key_files="\n".join(resources.backend_class(resource).key_files(ad)),
                token=str(uuid.uuid4()),
                created_at=ledger.now,
            )
            launches.append(launch)
        Launch.objects.bulk_create(launches)


def batch_key(launch: Launch) -> tuple[object, ...]:
    """Launches with the same key go to one resource with the same credentials, so they can share a call."""
    cluster = launch.key_files and launch.job_id // PROCS_PER_CLUSTER
    return launch.owner_id, launch.resource, launch.key_files, cluster


def _due_batches(reserved: set[int]) -> Iterator[list[Launch]]:
    answered = AgentRequest.objects.filter(answer__isnull=False).values("id")
    has_files = Q(agent_request_id__in=answered, trouble=AWAITING_FILES)
    job_has_changed = ~Q(job_state=F("job__state"))
    due = Q(look_at__lte=time.time()) | job_has_changed | has_files
    groups: defaultdict[tuple[object, ...], list[Launch]] = defaultdict(list)
    for launch in Launch.objects.open().filter(due).order_by("id"):
        if launch.id not in reserved:
            groups[batch_key(launch)].append(launch)
    for group in groups.values():
        yield from db.chunks(group, BATCH_SIZE)
