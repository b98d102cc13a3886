"""One poll of a batch of launches, and the calls that follow from it. No call is made in a transaction."""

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
from scheduler.remote.backends.base import Backend, RemoteState, RemoteStatus
from scheduler.remote.errors import (
    LONGEST_BACKOFF,
    AwaitingFiles,
    OutOfCapacity,
    PermanentError,
    RemoteError,
    TransientError,
    Unauthorized,
    backoff_seconds,
)
from scheduler.remote.grid import reconciler
from scheduler.remote.grid.reconciler import Step
from scheduler.remote.grid.reservations import Reservation

log = logging.getLogger(__name__)

ACTOR = "grid"
AWAITING_FILES = "Its access point has yet to move its files."
SHORTEST_INTERVAL = 1  # seconds until the next poll of a launch that is about to change
LONGEST_SLEEP = 60  # seconds until the next poll even with nothing due, in case a wake-up was lost
_LEAST_BACKOFF_CAP = 10  # seconds up to which the pauses between failed polls always double
_SAVED_COLUMNS = (
    "remote_id", "phase", "closing", "agent_request_id", "tried_at", "ended_at", "look_at", "job_state",
    "failures", "trouble", "unreachable_since", "missing_since",
)  # fmt: skip


class BatchPoll:
    """Polls launches that share a resource and credentials, and then makes the call that each needs.

    A failed call holds a job only if the job itself is at fault, and never cancels what is running.
    """

    def __init__(self, launches: list[Launch], reservation: Reservation, queue_seconds: float) -> None:
        """`queue_seconds` is how long a launch may wait behind others' transfers in this thread."""
        self._launches = launches
        self._reservation = reservation
        self._queue_seconds = queue_seconds
        self._statuses: dict[str, RemoteStatus] = {}
        self._earlier_failures = {launch.id: launch.failures for launch in launches}
        self._saved = {launch.id: _columns(launch) for launch in launches}

    def run(self) -> None:
        try:
            steps = self._poll()
            for step in (Step.CANCEL, Step.HOLD, Step.RELEASE):
                if steps[step]:
                    self._control(step, steps[step])
            transfers = [(step, launch) for step in (Step.COLLECT, Step.LAUNCH) for launch in steps[step]]
            if transfers:
                self._transfer(transfers)
        except CarawayError as error:
            self._give_up(error)
        except Exception as error:  # a fault with one user's jobs must not stop the others'
            log.exception("Cannot tend the jobs at %s", self._launches[0].resource)
            message = f"Caraway met a fault of its own ({type(error).__name__}): see its log."
            self._give_up(TransientError(message))

    def _give_up(self, error: CarawayError) -> None:
        """Record the error for all the launches that this thread still has."""
        for launch in self._launches:  # undo in memory what a transaction that failed had changed
            for name, value in self._saved[launch.id].items():
                setattr(launch, name, value)
        # Once the resource is back, its jobs are polled no later than they would have been anyway
        usual_interval = max(knobs().number("GRIDMANAGER_JOB_PROBE_INTERVAL"), _LEAST_BACKOFF_CAP)
        left = [launch for launch in self._launches if self._reservation.has(launch) and not launch.ended_at]
        self._record_failure(left, error, longest_backoff=min(usual_interval, LONGEST_BACKOFF))

    @contextmanager
    def _recording(self, launches: Sequence[Launch]) -> Iterator[Ledger]:
        """A transaction in which each launch has its job as it is now. At its end the launches are saved."""
        with open_ledger(ACTOR) as ledger:
            job_ids = [launch.job_id for launch in launches]
            jobs = {job.id: job for job in ledger.load(Job.objects.filter(id__in=job_ids))}
            for launch in launches:
                launch.job = jobs[launch.job_id]
            yield ledger
            changes = {}
            for launch in launches:
                reconciler.show_outage(ledger, launch.job, launch)
                if launch.ended_at and launch.agent_request_id:
                    agent_requests.forget([launch.agent_request_id])
                saved = self._saved[launch.id]
                changed = {name: value for name, value in _columns(launch).items() if value != saved[name]}
                if changed:
                    changes[launch.id] = changed
            db.update(Launch, changes)
            if any("trouble" in changed for changed in changes.values()):
                signals.announce(signals.JOBS)
        self._saved |= {launch.id: _columns(launch) for launch in launches}

    def _poll(self) -> defaultdict[Step | None, list[Launch]]:
        """Ask the back end, record what it says, and return the launches by the call that each needs next."""
        self._backend: Backend = resources.backend_for(self._launches[0])
        tried = [launch for launch in self._launches if launch.tried_at]
        if tried:
            try:
                self._statuses = self._backend.poll(tried)
            except PermanentError as error:  # a refused poll says nothing about any job
                raise TransientError(str(error)) from None
        steps: defaultdict[Step | None, list[Launch]] = defaultdict(list)
        longest_interval = knobs().number("GRIDMANAGER_JOB_PROBE_INTERVAL")
        with self._recording(self._launches) as ledger:
            for launch in self._launches:
                status = self._status_of(launch)
                step = reconciler.reconcile(ledger, launch.job, launch, status, self._backend)
                steps[step].append(launch)
                launch.job_state = launch.job.state
                if step in (Step.LAUNCH, Step.COLLECT):
                    launch.look_at = 0  # it stays due, in case this thread does not get to it
                else:
                    launch.look_at = _next_poll_at(launch, ledger.now, longest_interval)
                if step is None and status and status.state == RemoteState.MISSING:
                    _note_missing(launch, status)
                elif step is None or launch.trouble == AWAITING_FILES:
                    _clear_failures(launch)
        return steps

    def _status_of(self, launch: Launch) -> RemoteStatus | None:
        if not launch.tried_at:
            return RemoteStatus(RemoteState.ABSENT, gone=True)
        return self._statuses.get(launch.token)

    def _control(self, step: Step, launches: list[Launch]) -> None:
        """Cancel, hold or release the launches."""
        try:
            if step == Step.CANCEL:
                self._backend.cancel(launches)
            else:
                self._backend.set_held(launches, step == Step.HOLD)
        except RemoteError as error:
            self._record_failure(launches, TransientError(str(error)))
            return
        with self._recording(launches) as ledger:
            for launch in launches:
                _clear_failures(launch)
                if step != Step.CANCEL:
                    reconciler.record_hold(ledger, launch.job, launch, step == Step.HOLD)

    def _transfer(self, transfers: list[tuple[Step, Launch]]) -> None:
        """Collect or launch each in turn. These move files, so each may take long."""
        launches = [launch for _, launch in transfers]
        if not self._reservation.begin_transfers(launches, self._queue_seconds):
            with self._recording(launches) as ledger:
                for launch in launches:
                    launch.look_at = ledger.now + self._queue_seconds
            return
        for position, (step, launch) in enumerate(transfers):
            if not self._reservation.advance_to([launch]):
                return
            try:
                if step == Step.LAUNCH:
                    self._launch(launch)
                else:
                    self._collect(launch)
            except AwaitingFiles:
                with self._recording([launch]) as ledger:
                    _clear_failures(launch)
                    launch.trouble = AWAITING_FILES
                    launch.look_at = ledger.now + LONGEST_SLEEP
            except OutOfCapacity as error:
                self._record_failure([launch], error)
            except TransientError as error:  # the rest would fail too, and would add to any throttling
                self._record_failure(self._reservation.advance_to(launches[position:]), error)
                return
            except CarawayError as error:
                if step == Step.LAUNCH:
                    launch.closing = True
                else:  # the outputs stay at the other end, and a release fetches them again
                    job_files.forget_agent_request(launch)
                self._record_failure([launch], error, job_at_fault=True)

    def _launch(self, launch: Launch) -> None:
        """`tried_at` is committed before the call, so that after a crash the launch is polled for first."""
        earlier_try = launch.tried_at
        with self._recording([launch]) as ledger:
            if launch.job.state != launch.job_state:  # held or removed since the poll
                return
            launch.tried_at = ledger.now
        try:
            remote_id = self._backend.launch(launch)
        except (CarawayError, AwaitingFiles) as error:
            may_exist = isinstance(error, RemoteError) and error.in_doubt
            if not may_exist:
                launch.tried_at = earlier_try
            # Keys that have never launched anything are more likely mistyped than refused for the moment
            if isinstance(error, Unauthorized) and not _keys_have_worked(launch):
                raise PermanentError(str(error)) from None
            raise
        with self._recording([launch]) as ledger:
            reconciler.record_launch(ledger, launch.job, launch, remote_id)
            launch.look_at = ledger.now + SHORTEST_INTERVAL
            _clear_failures(launch)

    def _collect(self, launch: Launch) -> None:
        self._backend.collect(launch)
        with self._recording([launch]) as ledger:
            reconciler.record_exit(ledger, launch.job, launch, self._statuses[launch.token])
            _clear_failures(launch)

    def _record_failure(
        self,
        launches: list[Launch],
        error: CarawayError,
        job_at_fault: bool = False,
        longest_backoff: float = LONGEST_BACKOFF,
    ) -> None:
        """Note the error on each launch, and back off.

        An error that is not transient also holds the job, if the job is at fault or was never launched.
        """
        failures = max((self._earlier_failures[launch.id] for launch in launches), default=0) + 1
        backoff = backoff_seconds(failures, longest_backoff)
        with self._recording(launches) as ledger:
            for launch in launches:
                never_tried = launch.tried_at is None
                holds = not isinstance(error, TransientError) and (job_at_fault or never_tried)
                if holds:
                    permanent = error if isinstance(error, PermanentError) else PermanentError(str(error))
                    reconciler.hold_for(ledger, launch.job, permanent)
                if holds or isinstance(error, OutOfCapacity):  # the resource itself is in order
                    launch.unreachable_since = None
                else:
                    launch.unreachable_since = launch.unreachable_since or ledger.now
                launch.failures = failures
                launch.trouble = str(error)
                launch.look_at = ledger.now + backoff
                launch.job_state = launch.job.state
                # Its job was forced out, and an admin has since taken away the pool or the mapping
                is_abandoned = isinstance(error, NotAllowed) and not launch.job.away
                if is_abandoned or (never_tried and launch.job.state != State.IDLE):
                    reconciler.close(ledger, launch.job, launch)


def _next_poll_at(launch: Launch, now: float, longest_interval: float) -> float:
    """A change is most likely just after the last one, so polls grow rarer while nothing changes."""
    quiet_seconds = now - max(launch.job.entered_state_at, launch.tried_at or 0)
    return now + min(max(quiet_seconds / 4, SHORTEST_INTERVAL), longest_interval)


def _keys_have_worked(launch: Launch) -> bool:
    alike = Launch.objects.filter(owner=launch.owner_id, resource=launch.resource, key_files=launch.key_files)
    return alike.exclude(remote_id="").exists()


def _note_missing(launch: Launch, status: RemoteStatus) -> None:
    """Only a running launch counts as unreachable: a new one is often missing for a moment."""
    _clear_failures(launch)
    if launch.phase != Launch.Phase.HELD:  # a held job shows its hold reason
        launch.trouble = status.reason
    if launch.phase == Launch.Phase.RUNNING:
        launch.unreachable_since = launch.missing_since


def _clear_failures(launch: Launch) -> None:
    launch.failures = 0
    launch.trouble = ""
    launch.unreachable_since = None


def _columns(launch: Launch) -> dict[str, object]:
    return {name: getattr(launch, name) for name in _SAVED_COLUMNS}
