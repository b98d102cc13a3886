"""The agent's side of the supervisor: finding or starting it, giving it orders, and replacing it."""

import asyncio
import contextlib
import logging
import os
import signal
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import psutil

from caraway.agent.accounts import Account
from caraway.agent.hardware.cgroups import CgroupSupport
from caraway.agent.supervisor import address, channel, processes
from caraway.agent.supervisor.cgroups.claiming import remove_stale_trees
from caraway.agent.supervisor.connection import Connection, find_supervisor, start_supervisor
from caraway.agent.supervisor.leases import Leases
from caraway.agent.supervisor.spawning import MachineFault
from caraway.clock import steady_time
from caraway.protocol import Usage
from caraway.resources import Resources

logger = logging.getLogger(__name__)

FLUSH_SECONDS = 0.1
VISIT_IDS = range(-1 << 62, -1 << 61)  # beyond those of every other program


@dataclass
class Launch:
    """A program that is ready to start."""

    command: list[str]
    environment: dict[str, str]
    account: Account
    descriptors: list[int]  # its folder and three streams, opened as the account
    limits: list[tuple[int, tuple[int, int]]] = field(default_factory=list)  # as setrlimit takes them
    resources: Resources = field(default_factory=Resources)
    closed_devices: tuple[int, ...] = ()  # the numbers of those that it must not open
    namespace: int | None = None  # a descriptor of its mount namespace, which whoever made that closes
    needed: list[str] = field(default_factory=list)  # paths that it must see, even beneath a private folder
    # For the next agent, if this one dies. A program with no record is killed then
    record: dict[str, Any] | None = None
    kept_descriptors: list[int] = field(default_factory=list)  # they stay open meanwhile

    def close(self) -> None:
        """Close the agent's copies of the descriptors."""
        for descriptors in (self.descriptors, self.kept_descriptors):
            while descriptors:
                os.close(descriptors.pop())


@dataclass
class Exit:
    """How a program ended. With no status, it never started or its supervisor died."""

    status: int | None = None  # the exit code, or the signal negated
    duration: float | None = None
    interrupted: bool = False  # by an order, the lease or the supervisor's death
    usage: Usage = field(default_factory=Usage)
    supervisor_died: bool = False
    out_of_memory: bool = False  # which interrupted it
    at: float = field(default_factory=steady_time)


@dataclass
class _Watch:
    """Who is to hear of a program that the supervisor was told to start."""

    exit: asyncio.Future[Exit]
    on_start: Callable[[], None] = lambda: None
    on_usage: Callable[[Usage], None] = lambda usage: None
    out_of_memory: bool = False


@dataclass
class Inherited:
    """A program that an earlier agent started. It may have ended since."""

    record: dict[str, Any]
    descriptors: list[int]
    exit: asyncio.Future[Exit]
    usage: Usage | None = None  # as last reported


class SupervisorClient:
    """`home` is the agent's folder. With none, the jobs end with this process."""

    def __init__(self, agent_number: int, home: Path | None = None) -> None:
        self.agent_number = agent_number
        self.home = home
        self.watches: dict[int, _Watch] = {}
        self.inherited: dict[int, Inherited] = {}  # until whoever takes each over removes it
        self.knows_all_starts = False  # each run that earlier agents began is inherited, or was reported
        self.version = channel.VERSION  # the supervisor's
        self.cgroups = CgroupSupport()
        self.on_ready: Callable[[], None] = lambda: None  # for each supervisor after the first
        self.devices_error = ""  # why the supervisor cannot close devices to a run
        self.can_enter = False  # whether it starts visits, as those of earlier releases do not
        self._recorded: set[int] = set()  # the runs of which the supervisor has records
        self._dying: set[int] = (
            set()
        )  # programs with no record, which are being killed since their agent went
        self.leases = Leases()
        self._memory_settings = 0, False
        self.loop = asyncio.get_running_loop()
        self._unsent = bytearray()
        self._unsent_descriptors: list[int] = []
        self._flush_timer: asyncio.TimerHandle | None = None
        processes.adopt_orphans()
        found = find_supervisor(home, agent_number) if home else None
        self._use(found or self._start_supervisor())
        for message in self.connection.greeting():
            self._handle(message)

    def _start_supervisor(self) -> Connection:
        remove_stale_trees()  # first, since a process that is frozen on cgroups v1 does not die
        processes.kill_leftovers(self.agent_number)
        return start_supervisor(self.home, self.agent_number)

    def _use(self, connection: Connection) -> None:
        self.connection = connection
        self.loop.add_reader(connection.link.fileno(), self._read)
        # `add_reader` made it non-blocking, but a burst of orders must wait for room
        connection.link.setblocking(True)

    @property
    def is_outdated(self) -> bool:
        return self.connection.is_outdated

    @property
    def can_start(self) -> bool:
        """Whether the supervisor understands this agent's orders to start a program."""
        return self.version == channel.VERSION

    def _replace_if_outdated(self) -> None:
        """Jobs cannot change parents, so a supervisor's new code has to wait until it has none."""
        if self.is_outdated and not (self.watches or self._recorded or self._dying):
            logger.info("Replacing the supervisor from before the upgrade.")
            self.restart()

    def hand_over(self) -> None:
        """Leave the runs to the next agent, and kill this one's other children, which it would not know."""
        self._hang_up()
        others = [each for each in psutil.Process().children() if each.pid != self.connection.pid]
        processes.send_signal(processes.with_descendants(each.pid for each in others), signal.SIGKILL)
        psutil.wait_procs(others, timeout=1)

    def _hang_up(self) -> None:
        self._flush()
        self.loop.remove_reader(self.connection.link.fileno())
        self.connection.link.close()

    def close(self) -> None:
        """Have the supervisor kill whatever is left, and exit."""
        self._queue("quit")
        self._hang_up()
        self.connection.await_exit()
        if self.home:
            address.remove(self.home)

    def _queue(self, *message: object, descriptors: list[int] | None = None) -> None:
        self._unsent += channel.frame(*message)
        self._unsent_descriptors += descriptors or ()

    def _send(self, *message: object, descriptors: list[int] | None = None) -> None:
        self._queue(*message, descriptors=descriptors)
        self._flush()

    def _flush(self) -> None:
        data, self._unsent = self._unsent, bytearray()
        descriptors, self._unsent_descriptors = self._unsent_descriptors, []
        if data and self.connection.is_open:
            with contextlib.suppress(ConnectionError):  # _read deals with a dead supervisor
                channel.send(self.connection.link, data, descriptors)

    def _flush_late(self) -> None:
        self._flush_timer = None
        self._flush()

    def renew(self, renewed_at: float, seconds: float) -> None:
        self.leases.renew(renewed_at, seconds)
        self._send("lease", renewed_at, seconds)
        self._replace_if_outdated()

    def configure_memory(self, offered_mb: int, is_hard: bool) -> None:
        self._memory_settings = offered_mb, is_hard
        self._send("memory", offered_mb, is_hard)

    def start(
        self,
        run: int,
        launch: Launch,
        on_start: Callable[[], None] = lambda: None,
        on_usage: Callable[[Usage], None] = lambda usage: None,
    ) -> asyncio.Future[Exit]:
        """Have the program started.

        The future is done once all its processes are gone, or with OSError if it cannot be started.
        """
        watch = _Watch(self.loop.create_future(), on_start, on_usage)
        if run in self._dying or not self.can_start:
            watch.exit.set_result(Exit(interrupted=True))
            return watch.exit
        self.watches[run] = watch
        if launch.record is not None:
            self._recorded.add(run)
            kept = launch.kept_descriptors
            self._queue("keep", run, launch.record, len(kept), descriptors=kept)
        program = launch.command, launch.environment, launch.account.credentials, launch.limits
        resources = launch.resources._asdict()
        has_namespace = launch.namespace is not None
        surroundings = resources, list(launch.closed_devices), has_namespace
        descriptors = launch.descriptors + ([] if launch.namespace is None else [launch.namespace])
        self._send("start", run, self.leases.own.get(run), *program, *surroundings, descriptors=descriptors)
        return watch.exit

    def enter(
        self, visit_id: int, *order: object, record: object, kept: list[int], sent: list[int]
    ) -> asyncio.Future[Exit]:
        """Have a visit started. It has a record and an Exit as a program has. See terminals/visit.py."""
        watch = self.watches[visit_id] = _Watch(self.loop.create_future())
        self._recorded.add(visit_id)
        self._queue("keep", visit_id, record, len(kept), descriptors=kept)
        self._send("enter", visit_id, *order, len(sent), descriptors=sent)
        return watch.exit

    def signal_visit(self, visit_id: int, number: int) -> None:
        self._send("signal_visit", visit_id, int(number))

    def follow(self, run: int, on_usage: Callable[[Usage], None]) -> None:
        """Hear of the usage of an inherited program from here on."""
        if watch := self.watches.get(run):
            watch.on_usage = on_usage

    def amend(self, run: int, **changes: object) -> None:
        """Change fields of the run's record, if it has one."""
        self._send("amend", run, msgspec.to_builtins(changes))

    def close_descriptors(self, run: int) -> None:
        self._send("close_descriptors", run)

    def forget(self, run: int) -> None:
        """Drop the run's record. That goes with the next order, so as not to wake the supervisor for it."""
        self._queue("forget", [run])
        self._flush_timer = self._flush_timer or self.loop.call_later(FLUSH_SECONDS, self._flush_late)
        self._recorded.discard(run)
        self._replace_if_outdated()

    def discard(self, run: int, inherited: Inherited) -> None:
        """Kill an inherited program that is not wanted, and drop its record."""
        self.forget(run)
        self.stop(run, signal.SIGKILL, 0)
        while inherited.descriptors:
            os.close(inherited.descriptors.pop())

    def stop(self, run: int, soft_signal: int, grace_seconds: float) -> None:
        self._send("stop", run, int(soft_signal), grace_seconds)

    def suspend(self, run: int) -> None:
        self._send("suspend", run)

    def resume(self, run: int) -> None:
        self._send("resume", run)

    def _read(self) -> None:
        try:
            messages = self.connection.reader.read()
        except ConnectionError:
            self._replace_supervisor()
            return
        for message in messages:
            self._handle(message)

    def _handle(self, message: tuple[Any, ...]) -> None:
        match message:
            case ("kept", run, record, descriptor_count):
                self._inherit(run, record, self.connection.reader.take_descriptors(descriptor_count))
            case ("lease", renewed_at, seconds) if renewed_at > self.leases.renewed_at:
                self.leases.renew(renewed_at, seconds)  # so a job can restart while the server is away
            case ("ready", facts):
                self.version = facts["version"]
                self.knows_all_starts = facts["knows_all_starts"]
                self.can_enter = facts.get("can_enter", False)
                self._dying = set(facts.get("dying", ()))
                self.cgroups = msgspec.convert(facts["cgroups"], CgroupSupport)
                self.devices_error = facts.get("devices_error", "its supervisor is of an older version")
                self.on_ready()
            case (name, int(run), *_) if run not in self.watches:
                if name == "ended":
                    self._dying.discard(run)
            case ("started", run):
                self.watches[run].on_start()
            case ("usage", run, usage):
                self.watches[run].on_usage(msgspec.convert(usage, Usage))
            case ("failed", run, number):
                self.watches.pop(run).exit.set_exception(OSError(number, os.strerror(number)))
            case ("machine_fault", run, reason, number):
                self.watches.pop(run).exit.set_exception(MachineFault(reason, number))
            case ("out_of_memory", run):
                self.watches[run].out_of_memory = True
            case ("ended", run, status, duration, interrupted, usage, at):
                outcome = Exit(status, duration, interrupted, msgspec.convert(usage, Usage), at=at)
                outcome.out_of_memory = self.watches[run].out_of_memory
                self.watches.pop(run).exit.set_result(outcome)

    def _inherit(self, run: int, record: dict[str, Any], descriptors: list[int]) -> None:
        self._recorded.add(run)
        inherited = self.inherited[run] = Inherited(record, descriptors, self.loop.create_future())
        self.watches[run] = _Watch(inherited.exit, on_usage=partial(setattr, inherited, "usage"))

    def restart(self) -> None:
        """Put a new supervisor in place of this one, whose programs are killed."""
        self.close()
        self._use(self._start_supervisor())
        self.version = channel.VERSION
        self._recorded.clear()
        self._dying.clear()
        self.renew(self.leases.renewed_at, self.leases.seconds)
        self.configure_memory(*self._memory_settings)

    def _replace_supervisor(self) -> None:
        logger.error("The supervisor died. Killing its jobs, which will run again, and starting another.")
        self.restart()
        while self.watches:
            _, watch = self.watches.popitem()
            watch.exit.set_result(Exit(interrupted=True, supervisor_died=True))
