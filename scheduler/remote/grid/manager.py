"""Keeps grid jobs and their launches in step. Calls are made in batches, between transactions.

A launch's token is committed before its first call, and one that may have been made is looked for before it
is made again. So a crash at any point neither repeats a launch nor forgets one.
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
from caraway.language.submit.grid import REPORTED
from scheduler import background, db, signals
from scheduler.jobs import lifecycle
from scheduler.jobs.ads import JobAd
from scheduler.jobs.ledger import open_ledger
from scheduler.models import AgentRequest, Job, Launch
from scheduler.models.jobs import PROCS_PER_CLUSTER, JobQuerySet
from scheduler.models.submissions import Universe
from scheduler.remote.backends import resources
from scheduler.remote.backends.base import PermanentError
from scheduler.remote.grid import reconciler, reservations
from scheduler.remote.grid.batch_poll import ACTOR, AWAITING_FILES, LONGEST_REST, SOON, Turn
from scheduler.remote.grid.reservations import Reservation
from scheduler.remote.htcondor import bindings_client

BATCH = 500
TURN_SECONDS = 5  # that a launch may wait behind others' transfers
_RESTING = "grid:resting"
_news = threading.Event()


def is_due() -> bool:
    """Asks nothing of the database."""
    return bool(time.time() >= cache.get(_RESTING, 0))


def look_in_background() -> None:
    """Each batch gets a thread, so that a slow resource or transfer holds up no other."""
    _news.set()
    background.on_thread("grid", partial(look, background.on_thread))


def look(start: background.Start = background.here) -> None:
    """Tend the launches that are due, and keep doing so for as long as any thread is at work on some."""
    with db.one_at_a_time("grid"):
        while _start_turns(start):
            _news.wait(SOON)
        soonest = Launch.objects.open().aggregate(at=Min("look_at"))["at"]
        latest = time.time() + LONGEST_REST
        soonest = 0 if _unlaunched().exists() else min(latest if soonest is None else soonest, latest)
        cache.set(_RESTING, soonest, timeout=LONGEST_REST)
        if soonest <= time.time():
            signals.wake(signals.TEND_GRID)


def _start_turns(start: background.Start) -> bool:
    """Returns whether any launch is, or just was, in a thread's hands."""
    _news.clear()
    _prepare_launches()
    reserved = reservations.reserved()
    for batch in _due_batches(reserved):
        if (reservation := Reservation(batch)).acquire():
            try:
                start(reservation, partial(_take_turn, batch, reservation))
            except BaseException:
                reservation.release()
                raise
    return bool(reserved or reservations.reserved())


def _take_turn(batch: list[Launch], reservation: Reservation) -> None:
    try:
        Turn(batch, reservation, TURN_SECONDS).take()
    finally:
        bindings_client.put_back()
        reservation.release()
    _news.set()


def _unlaunched() -> JobQuerySet:
    return Job.objects.unclustered().filter(
        due_at__lte=time.time(), away=False, cluster__universe=Universe.GRID
    )


def _prepare_launches() -> None:
    if not _unlaunched().exists():
        return
    with open_ledger(ACTOR) as ledger:
        launches = []
        for job in ledger.load(_unlaunched().order_by("-priority", "id")[:BATCH]):
            ad = JobAd(job)
            try:
                resource = resources.allowed_resource(ad)
            except CarawayError as refusal:
                reconciler.refused(ledger, job, PermanentError(str(refusal)))
                continue
            lifecycle.open_launch(ledger, job, stale_attributes=REPORTED)
            launch = Launch(job=job, owner_id=job.owner_id, resource=resource, token=str(uuid.uuid4()))
            launch.key_files = "\n".join(resources.key_files(ad))
            launch.created_at, launch.job_state = ledger.now, job.state
            launches.append(launch)
        Launch.objects.bulk_create(launches)


def way_of(launch: Launch) -> tuple[object, ...]:
    """Launches that agree in this go to one place with the same keys."""
    cluster = launch.key_files and launch.job_id // PROCS_PER_CLUSTER
    return launch.owner_id, launch.resource, launch.key_files, cluster


def _due_batches(reserved: set[int]) -> Iterator[list[Launch]]:
    answered = AgentRequest.objects.filter(answer__isnull=False).values("id")
    has_files = Q(agent_request_id__in=answered, trouble=AWAITING_FILES)
    due = Q(look_at__lte=time.time()) | ~Q(job_state=F("job__state")) | has_files
    groups: defaultdict[tuple[object, ...], list[Launch]] = defaultdict(list)
    for launch in Launch.objects.open().filter(due).order_by("id"):
        if launch.id not in reserved:
            groups[way_of(launch)].append(launch)
    for group in groups.values():
        yield from db.chunks(group, BATCH)
