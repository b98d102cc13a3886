"""The kinds of fault, the seeded plan of them, and carrying it out. Faults on different parts overlap."""

from __future__ import annotations

import math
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
from benchmarks.pools.caraway import CARAWAY
from caraway.agent.home import pid_file_in

SECONDS_APART = 1.3
# The least and the most seconds that a fault lasts
BRIEF = (0.0, 1.0)
SHORT = (1.0, LEASE_SECONDS / 2)
LONG = (LEASE_SECONDS * 1.8, LEASE_SECONDS * 2.2)
EITHER = (1.0, LEASE_SECONDS * 1.8)
RECOVERY_SECONDS = 2
JOBS_BETWEEN_OUTAGES = 5
LONGEST_WAIT_FOR_JOBS = 8
_ESSENTIAL_PARTS = ("server", "web", "worker", "database")
_PROGRAMS = {"PostgreSQL": "postgres", "Redis": "redis-server"}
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
    """A random number from 0 to 1, with which the kind chooses between its variants."""
    awaits_work: bool
    """Most outages let some jobs start first, or a slow host would spend the whole run restarting."""

    @property
    def target(self) -> tuple[str, str]:
        return self.kind.part, self.machine

    def __str__(self) -> str:
        where = f" on {self.machine}" if self.machine else ""
        return f"{self.kind.name}{where}, {self.seconds:.1f} s"


@dataclass(frozen=True)
class Kind:
    name: str
    part: str
    """What the fault affects. A part has one fault at a time."""
    lasts: tuple[float, float]
    inflict: Callable[[Site, Fault], AbstractContextManager[None]]
    on_machine: bool = False


def _process(site: Site, fault: Fault) -> psutil.Process:
    part = fault.kind.name.split()[-1]
    if part == "server":
        return psutil.Process(site.pool.pid)
    if not fault.machine:
        return child_of(site.pool.server, _PROGRAMS.get(part, part))
    machine = site.machines[fault.machine]
    return machine.supervisor() if part == "supervisor" else psutil.Process(machine.agent.pid)


def _signal(site: Site, fault: Fault, number: int) -> psutil.Process:
    while True:
        with suppress(psutil.NoSuchProcess):  # another fault has just ended it
            process = _process(site, fault)
            process.send_signal(number)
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
    """The process's parent starts another. Redis saves nothing, so it comes back empty."""
    _signal(site, fault, signal.SIGKILL)
    yield
    if fault.kind.part == "web":
        _await_server(site)


@contextmanager
def _database_restarted(site: Site, fault: Fault) -> Iterator[None]:
    """SIGQUIT leaves PostgreSQL to recover as from a crash."""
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
def _agent_reloaded(site: Site, fault: Fault) -> Iterator[None]:
    home = site.machines[fault.machine].home
    until(pid_file_in(home).holder, 120)  # another fault may have only just started it
    site.pool.run(CARAWAY, "agent", "--home", home, "--restart")
    yield


@contextmanager
def _partitioned(site: Site, fault: Fault) -> Iterator[None]:
    link = site.machines[fault.machine].link
    link.cut()
    yield
    link.restore(reset=fault.chance < 0.5)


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
    link.restore()


@contextmanager
def _cloud_unreadable(site: Site, fault: Fault) -> Iterator[None]:
    status, code = _EC2_ERRORS[int(fault.chance * len(_EC2_ERRORS))]
    error = f"<Error><Code>{code}</Code><Message>Not now.</Message></Error>"
    site.cloud_link.refuse(status, f"<Response><Errors>{error}</Errors></Response>")
    yield
    site.cloud_link.restore()


@contextmanager
def _clock_wrong(site: Site, fault: Fault) -> Iterator[None]:
    """Put a machine's clock off by anything from a second to ten years, either way."""
    file = site.machines[fault.machine].clock_error
    side = 2 * fault.chance - 1
    seconds = math.copysign(10 ** (8.5 * abs(side)), side)
    file.write_text(f"{seconds:.0f}")
    yield
    file.write_text("")


_ON_BOTH_STACKS = [
    Kind("SIGKILL agent", "agent", EITHER, _agent_killed, on_machine=True),
    Kind("crash agent", "agent", BRIEF, _agent_killed, on_machine=True),  # its jobs are taken over
    Kind("reload agent", "agent", BRIEF, _agent_reloaded, on_machine=True),
    Kind("SIGSTOP agent", "agent", EITHER, _stopped, on_machine=True),
    # Its part is the agent, so that the two are never down together: one must end a job's strays.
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
        *_ON_BOTH_STACKS,
        Kind("SIGKILL server", "server", BRIEF, _server_killed),
        Kind("SIGSTOP server", "server", SHORT, _stopped),
        Kind("swapped database", "server", BRIEF, _database_swapped),
    ],
    "caraway-full": [
        *_ON_BOTH_STACKS,
        *(Kind(f"SIGKILL {part}", part, BRIEF, _killed) for part in ("web", "worker", "beat", "Redis")),
        *(Kind(f"SIGSTOP {part}", part, SHORT, _stopped) for part in ("web", "worker", "beat")),
        Kind("restart PostgreSQL", "database", BRIEF, _database_restarted),
        Kind("swapped database", "database", SHORT, _database_swapped),
    ],
}


def plan(kinds: list[Kind], count: int, seed: int, stretch: float = 1) -> list[Fault]:
    """Kinds are dealt from a shuffled deck, so each comes once before any comes again."""
    rng = random.Random(seed)
    faults: list[Fault] = []
    deck: list[Kind] = []
    now = 0.0
    busy_until = defaultdict[tuple[str, str], float](float)
    while len(faults) < count:
        deck = deck or rng.sample(kinds, len(kinds))
        now += rng.uniform(0, 2 * SECONDS_APART)
        awaits_work = rng.random() < 2 / 3
        candidates = (
            Fault(
                kind,
                machine,
                now,
                rng.uniform(*kind.lasts) * stretch,
                rng.random(),
                awaits_work and kind.part in _ESSENTIAL_PARTS,
            )
            for kind in deck
            for machine in (rng.sample([*DOMAINS], len(DOMAINS)) if kind.on_machine else [""])
        )
        if fault := next((each for each in candidates if busy_until[each.target] <= now), None):
            busy_until[fault.target] = now + fault.seconds + RECOVERY_SECONDS
            deck.remove(fault.kind)
            faults.append(fault)
    return faults


def inflict(
    site: Site, faults: list[Fault], jobs_begun: Callable[[], int], log: Callable[[str], None]
) -> Counter[str]:
    """Carry out the plan. Returns, once every fault is over, how many there were of each kind."""
    locks = {fault.target: threading.Lock() for fault in faults}
    done = Counter[str]()

    def carry_out(fault: Fault) -> None:
        try:
            with fault.kind.inflict(site, fault):
                time.sleep(fault.seconds)
        finally:
            locks[fault.target].release()

    with ThreadPoolExecutor(len(locks) or 1) as threads:
        begun = []
        last = 0.0
        jobs_before = 0
        for fault in faults:
            time.sleep(fault.at - last)
            locks[fault.target].acquire()
            if fault.awaits_work:
                deadline = time.monotonic() + LONGEST_WAIT_FOR_JOBS
                while jobs_begun() < jobs_before + JOBS_BETWEEN_OUTAGES and time.monotonic() < deadline:
                    time.sleep(0.05)
            if fault.kind.part in _ESSENTIAL_PARTS:
                jobs_before = jobs_begun()
            log(f"fault {len(begun) + 1}: {fault}")
            begun.append(threads.submit(carry_out, fault))
            done[fault.kind.name] += 1
            last = fault.at
        for future in begun:
            future.result()
    return done
