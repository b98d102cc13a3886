"""Keeps grid jobs and their launches in step. Calls are made in batches, between transactions.

A launch's token is committed before its first call, and one that may have been made is looked for before it
is made again. So a crash at any point neither repeats a launch nor forgets one.
"""

from __future__ import annotations

import logging
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from django.core.cache import cache
from django.db.models import F, Min, Q

from scheduler import database, signals
from scheduler.configuration import knobs
from scheduler.errors import CarawayError, NotAllowed
from scheduler.files import errands
from scheduler.grid import reconciling, resources
from scheduler.grid.backend import (
    Backend,
    Lasting,
    NoRoom,
    NotYet,
    Passing,
    RemoteError,
    Seen,
    Sighting,
    pause_after,
)
from scheduler.grid.reconciling import Step
from scheduler.jobs.ads import JobAd
from scheduler.jobs.ledger import Ledger, ledger
from scheduler.language.submit.grid import REPORTED
from scheduler.models import Errand, Job, Launch, State
from scheduler.models.jobs import PROCS_PER_CLUSTER, JobQuerySet
from scheduler.models.submissions import Universe

log = logging.getLogger(__name__)

ACTOR = "grid"
BATCH = 500
TURN_SECONDS = 5  # that one user's launches may take before the others' have their turn
SOON = 1  # seconds until the next look at a launch that is about to change
_LONGEST_REST = 60  # in case a wake-up was lost
_RESTING = "grid:resting"
_KEPT = (
    "remote_id", "phase", "closing", "errand_id", "tried_at", "ended_at", "look_at", "job_state", "failures",
    "trouble",
)  # fmt: skip


def is_due() -> bool:
    """Asks nothing of the database."""
    return bool(time.time() >= cache.get(_RESTING, 0))


def look() -> None:
    with database.one_at_a_time("grid"):
        _prepare_launches()
        for batch in _due_batches():
            _Turn(batch).take()
        soonest = Launch.objects.open().aggregate(at=Min("look_at"))["at"]
        latest = time.time() + _LONGEST_REST
        soonest = 0 if _unlaunched().exists() else min(latest if soonest is None else soonest, latest)
        cache.set(_RESTING, soonest, timeout=_LONGEST_REST)
        if soonest <= time.time():
            signals.wake(signals.TEND_GRID)


def _unlaunched() -> JobQuerySet:
    return Job.objects.unshaped().filter(due_at__lte=time.time(), away=False, cluster__universe=Universe.GRID)


def _prepare_launches() -> None:
    if not _unlaunched().exists():
        return
    with ledger(ACTOR) as book:
        launches = []
        for job in book.load(_unlaunched().order_by("-priority", "id")[:BATCH]):
            ad = JobAd(job)
            try:
                resource = resources.allowed_resource(ad)
            except CarawayError as refusal:
                reconciling.refused(book, job, Lasting(str(refusal)))
                continue
            own = {name: text for name, text in job.attributes.items() if name not in REPORTED}
            book.change(job, away=True, attributes=own)
            launch = Launch(job=job, owner_id=job.owner_id, resource=resource, token=str(uuid.uuid4()))
            launch.key_files = "\n".join(resources.key_files(ad))
            launch.created_at, launch.job_state = book.now, job.state
            launches.append(launch)
        Launch.objects.bulk_create(launches)


def way_of(launch: Launch) -> tuple[object, ...]:
    """Launches that agree in this go to one place with the same keys."""
    cluster = launch.key_files and launch.job_id // PROCS_PER_CLUSTER
    return launch.owner_id, launch.resource, launch.key_files, cluster


def _due_batches() -> Iterator[list[Launch]]:
    answered = Errand.objects.filter(answer__isnull=False).values("id")
    due = Q(look_at__lte=time.time()) | ~Q(job_state=F("job__state")) | Q(errand_id__in=answered, failures=0)
    groups: defaultdict[tuple[object, ...], list[Launch]] = defaultdict(list)
    for launch in Launch.objects.open().filter(due).order_by("id"):
        groups[way_of(launch)].append(launch)
    for group in groups.values():
        yield from database.chunks(group, BATCH)


class _Turn:
    """One look at launches that share a back end, and the calls that follow from it."""

    def __init__(self, launches: list[Launch]) -> None:
        self._launches = launches
        self._ends = time.monotonic() + TURN_SECONDS
        self._seen: dict[str, Sighting] = {}
        self._failures = {launch.id: launch.failures for launch in launches}
        self._stored = {launch.id: _columns(launch) for launch in launches}

    def take(self) -> None:
        try:
            steps = self._look()
            for step in Step:
                if launches := steps[step]:
                    self._carry_out(step, launches)
        except Exception as error:  # one user's trouble must not stop the others' jobs
            if not isinstance(error, CarawayError):
                log.exception("Cannot tend the jobs at %s", self._launches[0].resource)
                error = Passing(f"Caraway met a fault of its own ({type(error).__name__}): see its log.")
            for launch in self._launches:  # what a transaction that failed had changed
                launch.__dict__.update(self._stored[launch.id])
            self._failed([launch for launch in self._launches if launch.ended_at is None], error)

    @contextmanager
    def _recording(self, launches: Sequence[Launch]) -> Iterator[Ledger]:
        """Gives each launch its job as it is now, and writes what changed."""
        with ledger(ACTOR) as book:
            jobs = {
                job.id: job for job in book.load(Job.objects.filter(id__in=[it.job_id for it in launches]))
            }
            for launch in launches:
                launch.job = jobs[launch.job_id]
            yield book
            changes = {}
            for launch in launches:
                if launch.ended_at and launch.errand_id:
                    errands.forget([launch.errand_id])
                stored, now = self._stored[launch.id], _columns(launch)
                if changed := {name: value for name, value in now.items() if value != stored[name]}:
                    changes[launch.id] = changed
            database.update(Launch, changes)
            if any("trouble" in changed for changed in changes.values()):
                signals.announce(signals.JOBS)
        self._stored |= {launch.id: _columns(launch) for launch in launches}

    def _look(self) -> defaultdict[Step | None, list[Launch]]:
        self._backend: Backend = resources.backend_for(self._launches[0])
        if tried := [launch for launch in self._launches if launch.tried_at]:
            self._seen = self._backend.look(tried)
        steps: defaultdict[Step | None, list[Launch]] = defaultdict(list)
        interval = knobs().number("GRIDMANAGER_JOB_PROBE_INTERVAL")
        with self._recording(self._launches) as book:
            for launch in self._launches:
                seen = self._seen.get(launch.token) if launch.tried_at else Sighting(Seen.ABSENT, gone=True)
                step = reconciling.reconcile(book, launch.job, launch, seen, self._backend.can_hold)
                steps[step].append(launch)
                # Changes are likeliest just after the last one
                calm = (book.now - max(launch.job.entered_state_at, launch.tried_at or 0)) / 4
                launch.look_at = book.now + min(max(calm, SOON), interval)
                launch.job_state = launch.job.state
                if step is None:
                    launch.failures, launch.trouble = 0, ""
        return steps

    def _carry_out(self, step: Step, launches: list[Launch]) -> None:
        if step in (Step.LAUNCH, Step.COLLECT):
            self._one_by_one(step, launches)
            return
        try:
            if step == Step.CANCEL:
                self._backend.cancel(launches)
            else:
                self._backend.set_held(launches, step == Step.HOLD)
        except RemoteError as error:
            self._failed(launches, error, holds=step != Step.CANCEL)
            return
        with self._recording(launches) as book:
            for launch in launches:
                launch.failures, launch.trouble = 0, ""
                if step != Step.CANCEL:
                    reconciling.held_there(book, launch.job, launch, step == Step.HOLD)

    def _one_by_one(self, step: Step, launches: list[Launch]) -> None:
        for at, launch in enumerate(launches):
            if at and time.monotonic() > self._ends:
                with self._recording(launches[at:]):
                    for waiting in launches[at:]:
                        waiting.look_at = 0
                return
            try:
                self._launch(launch) if step == Step.LAUNCH else self._collect(launch)
            except NotYet:
                with self._recording([launch]) as book:
                    launch.look_at, launch.failures = book.now + _LONGEST_REST, 0
                    launch.trouble = "Its access point has yet to move its files."
            except NoRoom as error:
                self._failed([launch], error)
            except Passing as error:  # the rest would fare no better, and would add to any throttling
                self._failed(launches[at:], error)
                return
            except CarawayError as error:
                launch.closing = True
                self._failed([launch], error)

    def _launch(self, launch: Launch) -> None:
        earlier_try, state = launch.tried_at, launch.job_state
        with self._recording([launch]) as book:
            if launch.job.state != state:
                return
            launch.tried_at = book.now
        try:
            remote_id = self._backend.launch(launch)
        except (CarawayError, NotYet) as error:
            if not (isinstance(error, RemoteError) and error.in_doubt):
                launch.tried_at = earlier_try
            raise
        with self._recording([launch]) as book:
            reconciling.launched(book, launch.job, launch, remote_id)
            launch.look_at, launch.failures, launch.trouble = book.now + SOON, 0, ""

    def _collect(self, launch: Launch) -> None:
        self._backend.collect(launch)
        with self._recording([launch]) as book:
            reconciling.exited(book, launch.job, launch, self._seen[launch.token])
            launch.look_at, launch.failures, launch.trouble = 0, 0, ""

    def _failed(self, launches: list[Launch], error: CarawayError, holds: bool = True) -> None:
        failures = max((self._failures[launch.id] for launch in launches), default=0) + 1
        pause = pause_after(failures)
        with self._recording(launches) as book:
            for launch in launches:
                if holds and not isinstance(error, Passing):
                    lasting = error if isinstance(error, Lasting) else Lasting(str(error))
                    reconciling.refused(book, launch.job, lasting)
                launch.failures, launch.trouble = failures, str(error)
                launch.look_at, launch.job_state = book.now + pause, launch.job.state
                # Its job was forced out, and an admin has since taken away the pool or the mapping
                is_abandoned = isinstance(error, NotAllowed) and not launch.job.away
                if is_abandoned or (launch.tried_at is None and launch.job.state != State.IDLE):
                    reconciling.close(book, launch.job, launch)


def _columns(launch: Launch) -> dict[str, object]:
    return {name: getattr(launch, name) for name in _KEPT}
