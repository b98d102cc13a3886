"""Getting inside a running job: who may, for how long, and the event that says so.

Whoever is inside acts as the job's account. So only its owner gets in, and not an operator or an admin.
"""

from __future__ import annotations

import hashlib
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum

from django.contrib.auth import HASH_SESSION_KEY, SESSION_KEY
from django.contrib.sessions.models import Session
from django.utils import timezone
from django.utils.crypto import constant_time_compare

from caraway.errors import CarawayError, Conflict, NotAllowed
from scheduler.config import Knobs, knobs
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import open_ledger
from scheduler.jobs.selection import find_job
from scheduler.models import Event, Job, Run, State, Token, User

VISIT_SECONDS = 600  # for which the connections of one visit share an event


class Kind(Enum):
    """A way in: the knob that turns it off, and its name in a refusal."""

    TERMINAL = "ENABLE_SSH_TO_JOB", "terminals in jobs"
    PORT = "ENABLE_PORT_FORWARDING", "port forwarding"
    APP = "ENABLE_INTERACTIVE_APPS", "apps"

    def refusal(self, settings: Knobs) -> NotAllowed | None:
        knob, words = self.value
        return (
            None if settings.flag(knob) else NotAllowed(f"The pool's admin has turned off {words} ({knob}).")
        )


class SignedOut(NotAllowed):
    """The session or the token that was used to get in is no longer good."""

    def __init__(self) -> None:
        super().__init__("You have been signed out, or your token is no longer valid.")


class NotStarted(Conflict):
    """The job has its slot, and its program has yet to start."""


class RunEnded(Conflict):
    """The run that was entered has ended, or is being stopped."""


@dataclass(frozen=True)
class Credential:
    """Who asks, and by which token or else which browser session."""

    user_id: int
    token_id: int | None = None
    session_key: str | None = None

    def __repr__(self) -> str:
        return f"Credential(user_id={self.user_id})"


@dataclass(frozen=True)
class Entry:
    """Leave to be inside one run, for as long as `lapses` finds nothing against it."""

    credential: Credential
    kind: Kind
    job_id: int
    run_id: int
    machine_id: int


def refusal(user: User, job: Job, kind: Kind, even_suspended: bool = False) -> CarawayError | None:
    """Why the user cannot get into the job now, if they cannot."""
    if job.owner_id != user.id:
        return NotAllowed(f"Job {job.label} belongs to another user. Only its owner can get into it.")
    if turned_off := kind.refusal(knobs()):
        return turned_off
    if job.state != State.RUNNING and not (even_suspended and job.state == State.SUSPENDED):
        return Conflict(f"Job {job.label} is not running: it is {State(job.state).word}.")
    if job.run is None:
        return Conflict(f"Job {job.label} is not running on one of this pool's own machines.")
    if job.run.started_at is None:
        return NotStarted(f"Job {job.label} has not started yet: its machine is preparing it.")
    return None


def check(credential: Credential, label: str, kind: Kind) -> Entry:
    """As `enter`, for a visit that has its event already. It only reads."""
    return _admit(credential, label, kind)[0]


def enter(
    credential: Credential, label: str, kind: Kind, words: str, visit: str = "", even_suspended: bool = False
) -> Entry:
    """Let the job's owner in, and record the words as an event.

    A request that repeats a recent one, with the same `visit`, is a reconnection and shares its event.
    """
    entry, user = _admit(credential, label, kind, even_suspended)
    parts = entry.run_id, credential.token_id, credential.session_key, words, visit
    record(user, entry.job_id, words, kind.name.lower(), parts, may_repeat=bool(visit))
    return entry


def record(user: User, job_id: int, words: str, way: str, visit: object, may_repeat: bool = True) -> None:
    """Record an `entered` event, unless this repeats a visit that has a recent one."""
    digest = hashlib.sha256(ascii(visit).encode()).hexdigest()[:16]
    recent = Event.objects.filter(job_id=job_id, kind=Event.Kind.ENTERED, data__visit=digest)
    recent = recent.filter(at__gt=time.time() - VISIT_SECONDS)
    if may_repeat and recent.exists():
        return
    with open_ledger(user.username) as ledger:
        if not (may_repeat and recent.exists()):  # asked again, since a browser opens several at once
            for job in ledger.load(Job.objects.filter(id=job_id)):
                lifecycle.record_entry(ledger, job, words, way, digest)


def _admit(
    credential: Credential, label: str, kind: Kind, even_suspended: bool = False
) -> tuple[Entry, User]:
    user = _signed_in([credential]).get(credential)
    if user is None:
        raise SignedOut
    if credential.token_id and Token.objects.filter(id=credential.token_id, read_only=True).exists():
        raise NotAllowed("This token is read-only.")
    job = find_job(label)
    if error := refusal(user, job, kind, even_suspended):
        raise error
    assert job.run
    return Entry(credential, kind, job.id, job.run.id, job.run.machine_id), user


def _signed_in(credentials: Collection[Credential]) -> dict[Credential, User]:
    """The users of those that are still good. It takes three queries at most, however many there are."""
    users = User.objects.filter(is_active=True).in_bulk({each.user_id for each in credentials})
    token_ids = {each.token_id for each in credentials if each.token_id}
    good = {
        Credential(user_id, token_id)
        for token_id, user_id in Token.objects.usable().filter(id__in=token_ids).values_list("id", "user_id")
    }
    session_keys = {each.session_key for each in credentials if each.session_key}
    for session in Session.objects.filter(session_key__in=session_keys, expire_date__gt=timezone.now()):
        data = session.get_decoded()
        user = users.get(int(data.get(SESSION_KEY, 0)))
        # The hash changes with the password, and when the user is signed out everywhere
        if user and constant_time_compare(data.get(HASH_SESSION_KEY, ""), user.get_session_auth_hash()):
            good.add(Credential(user.id, session_key=session.session_key))
    return {each: users[each.user_id] for each in credentials if each in good and each.user_id in users}


def lapses(entries: Sequence[Entry]) -> dict[Entry, CarawayError]:
    """Those of the entries that no longer hold, each with the cause."""
    signed_in = _signed_in({entry.credential for entry in entries})
    settings = knobs()
    runs = Run.objects.unended().filter(id__in={entry.run_id for entry in entries})
    live = set(runs.filter(job__state__in=(State.RUNNING, State.SUSPENDED)).values_list("id", flat=True))
    causes: dict[Entry, CarawayError] = {}
    for entry in entries:
        if entry.credential not in signed_in:
            causes[entry] = SignedOut()
        elif turned_off := entry.kind.refusal(settings):
            causes[entry] = turned_off
        elif entry.run_id not in live:
            causes[entry] = RunEnded("The job has ended.")
    return causes
