"""The kinds of fault, the seeded plan of them, and carrying it out. Faults on different parts overlap."""

from __future__ import annotations

import random
import signal
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus

import psutil

from benchmarks.chaos.site import DOMAINS, LEASE_SECONDS, Site, child_of
from benchmarks.pools import until

SECONDS_APART = 1.3
BRIEF, SHORT = (0.0, 1.0), (1.0, LEASE_SECONDS / 2)
LONG = (LEASE_SECONDS * 1.8, LEASE_SECONDS * 2.2)
EITHER = (1.0, LEASE_SECONDS * 1.8)
RECOVERY_SECONDS = 2
JOBS_BETWEEN_OUTAGES, LONGEST_CALM = 5, 8
_HALT_THE_POOL = ("server", "web", "worker", "database")
_PROGRAMS = {"PostgreSQL": "postgres", "Redis": "redis-server"}
_SUPERVISOR = "caraway.agent.supervisor"
_REFUSALS = [HTTPStatus(code) for code in (301, 307, 400, 401, 403, 404, 410, 502)]
_EC2_ERRORS = [
    (HTTPStatus.UNAUTHORIZED, "AuthFailure"),
    (HTTPStatus.FORBIDDEN, "UnauthorizedOperation"),
    (HTTPStatus.BAD_REQUEST, "RequestExpired"),
    (HTTPStatus.SERVICE_UNAVAILABLE, "Unavailable"),
]


@dataclass(frozen=True)
class Fault:
    kind: Kind
    machine: str
    at: float
    seconds: float
    chance: float
    """From 0 to 1, for whatever else its kind leaves open."""
    awaits_work: bool
    """Most outages let some jobs start first, or a slow host would spend the whole run restarting."""

    @property
    def target(self) -> tuple[str, str]:
        return self.kind.part, self.machine

    def __str__(self) -> str:
        return f"{self.kind.name}{f' on {self.machine}' * bool(self.machine)}, {self.seconds:.1f} s"


@dataclass(frozen=True)
class Kind:
    name: str
    part: str
    """It suffers one fault at a time."""
    lasts: tuple[float, float]
    inflict: Callable[[Site, Fault], AbstractContextManager[None]]
    on_machine: bool = False


def _process(site: Site, fault: Fault) -> psutil.Process:
    part = fault.kind.name.split()[-1]
    if part == "server":
        return psutil.Process(site.pool.pid)
    if not fault.machine:
        return child_of(site.pool.server, _PROGRAMS.get(part, part))
    agent = site.machines[fault.machine].agent
    return child_of(agent, _SUPERVISOR) if part == "supervisor" else psutil.Process(agent.pid)


def _signal(site: Site, fault: Fault, number: int) -> psutil.Process:
    while True:
        with suppress(psutil.NoSuchProcess):  # another fault has just ended it
            (process := _process(site, fault)).send_signal(number)
            return process


def _await_server(site: Site) -> None:
    until(lambda: site.pool.run("condor_q", "-totals", check=False).returncode == 0, 180, 0.5)


@contextmanager
def _stopped(site: Site, fault: Fault) -> Iterator[None]:
    process = _signal(site, fault, signal.SIGSTOP)
    try:
        yield
    finally:
        with suppress(psutil.NoSuchProcess):
            process.resume()


@contextmanager
def _killed(site: Site, fault: Fault) -> Iterator[None]:
    """Its parent starts another. Redis saves nothing, so it comes back empty."""
    _signal(site, fault, signal.SIGKILL)
    yield
    if fault.kind.part == "web":
        _await_server(site)


@contextmanager
def _database_restarted(site: Site, fault: Fault) -> Iterator[None]:
    """SIGQUIT leaves it to recover as from a crash."""
    _signal(site, fault, signal.SIGQUIT if fault.chance < 0.5 else signal.SIGINT)
    yield
    _await_server(site)


@contextmanager
def _server_killed(site: Site, fault: Fault) -> Iterator[None]:
    site.pool.kill()
    yield
    site.pool.server.start()
    _await_server(site)


@contextmanager
def _database_swapped(site: Site, fault: Fault) -> Iterator[None]:
    with site.database.swapped(for_older=fault.chance < 0.5):
        yield
    _await_server(site)


@contextmanager
def _agent_killed(site: Site, fault: Fault) -> Iterator[None]:
    agent = site.machines[fault.machine].agent
    agent.kill()
    yield
    agent.start()


@contextmanager
def _partitioned(site: Site, fault: Fault) -> Iterator[None]:
    link = site.machines[fault.machine].link
    link.cut()
    yield
    link.mend(reset=fault.chance < 0.5)


@contextmanager
def _disk_full(site: Site, fault: Fault) -> Iterator[None]:
    disk = site.machines[fault.machine].scratch if fault.machine else site.spool
    disk.fill()
    yield
    disk.make_room()


def _machine_broken(site: Site, fault: Fault) -> AbstractContextManager[None]:
    return site.machines[fault.machine].scratch.read_only()


@contextmanager
def _proxy_refusing(site: Site, fault: Fault) -> Iterator[None]:
    """A redirect is to the server's own port, as a proxy that was set up wrongly gives."""
    link = site.machines[fault.machine].link
    link.refuse(_REFUSALS[int(fault.chance * len(_REFUSALS))], Location=f"{site.pool.url}/agent")
    yield
    link.mend()


@contextmanager
def _cloud_unreadable(site: Site, fault: Fault) -> Iterator[None]:
    status, code = _EC2_ERRORS[int(fault.chance * len(_EC2_ERRORS))]
    error = f"<Error><Code>{code}</Code><Message>Not now.</Message></Error>"
    site.cloud_link.refuse(status, f"<Response><Errors>{error}</Errors></Response>")
    yield
    site.cloud_link.mend()


@contextmanager
def _clock_wrong(site: Site, fault: Fault) -> Iterator[None]:
    """By anything from a second to ten years, either way."""
    file, side = site.machines[fault.machine].clock_error, 2 * fault.chance - 1
    file.write_text(f"{'-' * (side < 0)}{10 ** (8.5 * abs(side)):.0f}")
    yield
    file.write_text("")


_EVERYWHERE = [
    Kind("SIGKILL agent", "agent", EITHER, _agent_killed, on_machine=True),
    Kind("SIGSTOP agent", "agent", EITHER, _stopped, on_machine=True),
    # Only one of the two can end a process that has left its job's group, so never take out both.
    Kind("SIGKILL supervisor", "agent", BRIEF, _killed, on_machine=True),
    Kind("SIGSTOP supervisor", "supervisor", EITHER, _stopped, on_machine=True),
    Kind("short partition", "link", SHORT, _partitioned, on_machine=True),
    Kind("long partition", "link", LONG, _partitioned, on_machine=True),
    Kind("full scratch", "scratch", SHORT, _disk_full, on_machine=True),
    Kind("broken machine", "scratch", EITHER, _machine_broken, on_machine=True),
    Kind("refusing proxy", "link", EITHER, _proxy_refusing, on_machine=True),
    Kind("unreadable cloud", "cloud", EITHER, _cloud_unreadable),
    Kind("wrong clock", "clock", EITHER, _clock_wrong, on_machine=True),
    Kind("full spool", "spool", SHORT, _disk_full),
]
KINDS = {
    "caraway": [
        *_EVERYWHERE,
        Kind("SIGKILL server", "server", BRIEF, _server_killed),
        Kind("SIGSTOP server", "server", SHORT, _stopped),
        Kind("swapped database", "server", BRIEF, _database_swapped),
    ],
    "caraway-full": [
        *_EVERYWHERE,
        *(Kind(f"SIGKILL {part}", part, BRIEF, _killed) for part in ("web", "worker", "beat", "Redis")),
        *(Kind(f"SIGSTOP {part}", part, SHORT, _stopped) for part in ("web", "worker", "beat")),
        Kind("restart PostgreSQL", "database", BRIEF, _database_restarted),
        Kind("swapped database", "database", SHORT, _database_swapped),
    ],
}


def plan(kinds: list[Kind], count: int, seed: int, stretch: float = 1) -> list[Fault]:
    """Kinds are dealt from a shuffled deck, so each comes once before any comes again."""
    dice, faults, deck, now = random.Random(seed), list[Fault](), list[Kind](), 0.0
    busy_until = defaultdict[tuple[str, str], float](float)
    while len(faults) < count:
        deck = deck or dice.sample(kinds, len(kinds))
        now += dice.uniform(0, 2 * SECONDS_APART)
        calm = dice.random() < 2 / 3
        candidates = (
            Fault(
                kind,
                machine,
                now,
                dice.uniform(*kind.lasts) * stretch,
                dice.random(),
                calm and kind.part in _HALT_THE_POOL,
            )
            for kind in deck
            for machine in (dice.sample([*DOMAINS], len(DOMAINS)) if kind.on_machine else [""])
        )
        if fault := next((each for each in candidates if busy_until[each.target] <= now), None):
            busy_until[fault.target] = now + fault.seconds + RECOVERY_SECONDS
            deck.remove(fault.kind)
            faults.append(fault)
    return faults


def inflict(
    site: Site, faults: list[Fault], jobs_begun: Callable[[], int], say: Callable[[str], None]
) -> Counter[str]:
    """Returns, once every one is mended, how many there were of each kind."""
    turns, done = {fault.target: threading.Lock() for fault in faults}, Counter[str]()

    def suffer(fault: Fault) -> None:
        try:
            with fault.kind.inflict(site, fault):
                time.sleep(fault.seconds)
        finally:
            turns[fault.target].release()

    with ThreadPoolExecutor(len(turns) or 1) as threads:
        begun, last, jobs_before = [], 0.0, 0
        for fault in faults:
            time.sleep(fault.at - last)
            turns[fault.target].acquire()
            if fault.awaits_work:
                calm_ends = time.monotonic() + LONGEST_CALM
                while jobs_begun() < jobs_before + JOBS_BETWEEN_OUTAGES and time.monotonic() < calm_ends:
                    time.sleep(0.05)
            if fault.kind.part in _HALT_THE_POOL:
                jobs_before = jobs_begun()
            say(f"fault {len(begun) + 1}: {fault}")
            begun.append(threads.submit(suffer, fault))
            done[fault.kind.name] += 1
            last = fault.at
        for future in begun:
            future.result()
    return done
