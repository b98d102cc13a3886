"""One poll of launches that share a back end, and the calls that follow from it, between transactions."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from caraway.errors import CarawayError, NotAllowed
from scheduler import db, signals
from scheduler.config import knobs
from scheduler.files import agent_requests
from scheduler.jobs.ledger import Ledger, open_ledger
from scheduler.models import Job, Launch, State
from scheduler.remote import job_files
from scheduler.remote.backends import resources
from scheduler.remote.backends.base import (
    LONGEST_PAUSE,
    Backend,
    NoRoom,
    NotYet,
    PermanentError,
    RemoteError,
    RemoteStatus,
    Seen,
    TransientError,
    Unauthorized,
    pause_after,
)
from scheduler.remote.grid import reconciler
from scheduler.remote.grid.reconciler import Step
from scheduler.remote.grid.reservations import Reservation

log = logging.getLogger(__name__)

ACTOR = "grid"
AWAITING_FILES = "Its access point has yet to move its files."
SOON = 1  # seconds until the next look at a launch that is about to change
LONGEST_REST = 60  # in case a wake-up was lost
_LEAST_BACK_OFF = 10  # seconds up to which the pauses between failed polls double
_KEPT = (
    "remote_id", "phase", "closing", "agent_request_id", "tried_at", "ended_at", "look_at", "job_state", "failures",
    "trouble", "unreachable_since", "missing_since",
)  # fmt: skip


class Turn:
    """A failed call holds a job only if the job itself is at fault, and never cancels what is running."""

    def __init__(self, launches: list[Launch], reservation: Reservation, seconds: float) -> None:
        """`seconds`: how long a launch may wait behind others' transfers, before another turn takes it."""
        self._launches, self._reservation, self._seconds = launches, reservation, seconds
        self._seen: dict[str, RemoteStatus] = {}
        self._failures = {launch.id: launch.failures for launch in launches}
        self._stored = {launch.id: _columns(launch) for launch in launches}

    def take(self) -> None:
        try:
            steps = self._look()
            for step in (Step.CANCEL, Step.HOLD, Step.RELEASE):
                if launches := steps[step]:
                    self._order(step, launches)
            if transfers := [(step, it) for step in (Step.COLLECT, Step.LAUNCH) for it in steps[step]]:
                self._transfer(transfers)
        except Exception as error:  # one user's trouble must not stop the others' jobs
            if not isinstance(error, CarawayError):
                log.exception("Cannot tend the jobs at %s", self._launches[0].resource)
                error = TransientError(
                    f"Caraway met a fault of its own ({type(error).__name__}): see its log."
                )
            for launch in self._launches:  # what a transaction that failed had changed
                launch.__dict__.update(self._stored[launch.id])
            # Once the resource is back, its jobs are seen no later than they would have been anyway
            usual = max(knobs().number("GRIDMANAGER_JOB_PROBE_INTERVAL"), _LEAST_BACK_OFF)
            left = [
                launch for launch in self._launches if self._reservation.has(launch) and not launch.ended_at
            ]
            self._failed(left, error, longest_pause=min(usual, LONGEST_PAUSE))

    @contextmanager
    def _recording(self, launches: Sequence[Launch]) -> Iterator[Ledger]:
        """Gives each launch its job as it is now, and writes what changed."""
        with open_ledger(ACTOR) as ledger:
            jobs = {
                job.id: job for job in ledger.load(Job.objects.filter(id__in=[it.job_id for it in launches]))
            }
            for launch in launches:
                launch.job = jobs[launch.job_id]
            yield ledger
            changes = {}
            for launch in launches:
                reconciler.show_outage(ledger, launch.job, launch)
                if launch.ended_at and launch.agent_request_id:
                    agent_requests.forget([launch.agent_request_id])
                stored, now = self._stored[launch.id], _columns(launch)
                if changed := {name: value for name, value in now.items() if value != stored[name]}:
                    changes[launch.id] = changed
            db.update(Launch, changes)
            if any("trouble" in changed for changed in changes.values()):
                signals.announce(signals.JOBS)
        self._stored |= {launch.id: _columns(launch) for launch in launches}

    def _look(self) -> defaultdict[Step | None, list[Launch]]:
        self._backend: Backend = resources.backend_for(self._launches[0])
        if tried := [launch for launch in self._launches if launch.tried_at]:
            try:
                self._seen = self._backend.look(tried)
            except PermanentError as error:  # it says nothing of any job
                raise TransientError(str(error)) from None
        steps: defaultdict[Step | None, list[Launch]] = defaultdict(list)
        interval = knobs().number("GRIDMANAGER_JOB_PROBE_INTERVAL")
        with self._recording(self._launches) as ledger:
            for launch in self._launches:
                seen = (
                    self._seen.get(launch.token) if launch.tried_at else RemoteStatus(Seen.ABSENT, gone=True)
                )
                step = reconciler.reconcile(ledger, launch.job, launch, seen, self._backend)
                steps[step].append(launch)
                # Changes are likeliest just after the last one
                calm = (ledger.now - max(launch.job.entered_state_at, launch.tried_at or 0)) / 4
                launch.look_at = ledger.now + min(max(calm, SOON), interval)
                launch.job_state = launch.job.state
                if step in (Step.LAUNCH, Step.COLLECT):
                    launch.look_at = 0  # in case this turn does not get to it
                if step is None and seen and seen.state == Seen.MISSING:
                    _note_missing(launch, seen)
                elif step is None or launch.trouble == AWAITING_FILES:
                    _clear_trouble(launch)
        return steps

    def _order(self, step: Step, launches: list[Launch]) -> None:
        try:
            if step == Step.CANCEL:
                self._backend.cancel(launches)
            else:
                self._backend.set_held(launches, step == Step.HOLD)
        except RemoteError as error:
            self._failed(launches, TransientError(str(error)))
            return
        with self._recording(launches) as ledger:
            for launch in launches:
                _clear_trouble(launch)
                if step != Step.CANCEL:
                    reconciler.held_there(ledger, launch.job, launch, step == Step.HOLD)

    def _transfer(self, transfers: list[tuple[Step, Launch]]) -> None:
        launches = [launch for _, launch in transfers]
        if not self._reservation.begin_transfers(launches, self._seconds):
            with self._recording(launches) as ledger:
                for launch in launches:
                    launch.look_at = ledger.now + self._seconds
            return
        for at, (step, launch) in enumerate(transfers):
            if not self._reservation.take([launch]):
                return
            try:
                self._launch(launch) if step == Step.LAUNCH else self._collect(launch)
            except NotYet:
                with self._recording([launch]) as ledger:
                    _clear_trouble(launch)
                    launch.look_at, launch.trouble = ledger.now + LONGEST_REST, AWAITING_FILES
            except NoRoom as error:
                self._failed([launch], error)
            except TransientError as error:  # the rest would fare no better, and would add to any throttling
                self._failed(self._reservation.take(launches[at:]), error)
                return
            except CarawayError as error:
                if step == Step.LAUNCH:
                    launch.closing = True
                else:  # the outputs stay at the other end, and a release fetches them again
                    job_files.forget_agent_request(launch)
                self._failed([launch], error, at_fault=True)

    def _launch(self, launch: Launch) -> None:
        earlier_try, state = launch.tried_at, launch.job_state
        with self._recording([launch]) as ledger:
            if launch.job.state != state:
                return
            launch.tried_at = ledger.now
        try:
            remote_id = self._backend.launch(launch)
        except (CarawayError, NotYet) as error:
            if not (isinstance(error, RemoteError) and error.in_doubt):
                launch.tried_at = earlier_try
            if isinstance(error, Unauthorized) and not _keys_have_worked(launch):
                raise PermanentError(str(error)) from None
            raise
        with self._recording([launch]) as ledger:
            reconciler.launched(ledger, launch.job, launch, remote_id)
            launch.look_at = ledger.now + SOON
            _clear_trouble(launch)

    def _collect(self, launch: Launch) -> None:
        self._backend.collect(launch)
        with self._recording([launch]) as ledger:
            reconciler.exited(ledger, launch.job, launch, self._seen[launch.token])
            _clear_trouble(launch)

    def _failed(
        self,
        launches: list[Launch],
        error: CarawayError,
        at_fault: bool = False,
        longest_pause: float = LONGEST_PAUSE,
    ) -> None:
        """Without `at_fault`, a lasting error holds only those jobs that have nothing at the other end."""
        failures = max((self._failures[launch.id] for launch in launches), default=0) + 1
        pause = pause_after(failures, longest_pause)
        with self._recording(launches) as ledger:
            for launch in launches:
                holds = not isinstance(error, TransientError) and (at_fault or launch.tried_at is None)
                if holds:
                    lasting = error if isinstance(error, PermanentError) else PermanentError(str(error))
                    reconciler.refused(ledger, launch.job, lasting)
                answered = holds or isinstance(error, NoRoom)
                launch.unreachable_since = None if answered else launch.unreachable_since or ledger.now
                launch.failures, launch.trouble = failures, str(error)
                launch.look_at, launch.job_state = ledger.now + pause, launch.job.state
                # Its job was forced out, and an admin has since taken away the pool or the mapping
                is_abandoned = isinstance(error, NotAllowed) and not launch.job.away
                if is_abandoned or (launch.tried_at is None and launch.job.state != State.IDLE):
                    reconciler.close(ledger, launch.job, launch)


def _keys_have_worked(launch: Launch) -> bool:
    """Keys that have never launched anything are likelier mistyped than refused for the moment."""
    alike = Launch.objects.filter(owner=launch.owner_id, resource=launch.resource, key_files=launch.key_files)
    return alike.exclude(remote_id="").exists()


def _note_missing(launch: Launch, seen: RemoteStatus) -> None:
    """It is usual for a launch that is new to be missing, and a held job has its own reason."""
    _clear_trouble(launch)
    if launch.phase != Launch.Phase.HELD:
        launch.trouble = seen.reason
    if launch.phase == Launch.Phase.RUNNING:
        launch.unreachable_since = launch.missing_since


def _clear_trouble(launch: Launch) -> None:
    launch.failures, launch.trouble, launch.unreachable_since = 0, "", None


def _columns(launch: Launch) -> dict[str, object]:
    return {name: getattr(launch, name) for name in _KEPT}
