"""The agent's side of the supervisor: starting it, sending it orders, and replacing it if it dies."""

import asyncio
import contextlib
import logging
import os
import socket
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from caraway.agent.accounts import Account
from caraway.agent.supervisor import channel, processes
from caraway.agent.supervisor.cgroups.claiming import remove_stale_trees
from caraway.agent.supervisor.leases import Leases
from caraway.clock import steady_time
from caraway.protocol import Usage
from caraway.resources import Resources

logger = logging.getLogger(__name__)

PACKAGE_ROOT = str(Path(__file__).parents[3])
# The supervisor starts without site-packages, to stay small.
BOOT = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from caraway.agent.supervisor.main import main; main(*map(int, sys.argv[2:]))"
)


@dataclass
class Launch:
    """A program that is ready to start."""

    command: list[str]
    environment: dict[str, str]
    account: Account
    descriptors: list[int]  # its folder and three streams, opened as the account
    limits: list[tuple[int, tuple[int, int]]] = field(default_factory=list)  # as setrlimit takes them
    resources: Resources = field(default_factory=Resources)

    def close(self) -> None:
        """Close the agent's copies of the descriptors."""
        while self.descriptors:
            os.close(self.descriptors.pop())


@dataclass
class Exit:
    """How a program ended. With no status, it never started or its supervisor died."""

    status: int | None = None  # the exit code, or the signal negated
    duration: float | None = None
    interrupted: bool = False  # by an order, the lease or the supervisor's death
    usage: Usage = field(default_factory=Usage)
    supervisor_died: bool = False
    at: float = field(default_factory=steady_time)


@dataclass
class _Watch:
    """Who is to hear of a program that the supervisor was told to start."""

    exit: asyncio.Future[Exit]
    on_start: Callable[[], None]
    on_usage: Callable[[Usage], None]


class SupervisorClient:
    def __init__(self, agent_number: int) -> None:
        self.agent_number = agent_number
        self.watches: dict[int, _Watch] = {}
        self.leases = Leases()
        self.loop = asyncio.get_running_loop()
        processes.adopt_orphans()
        self._start_supervisor()

    def _start_supervisor(self) -> None:
        processes.kill_leftovers(self.agent_number)
        remove_stale_trees()
        self.link, theirs = socket.socketpair()
        with theirs:
            arguments = [PACKAGE_ROOT, str(theirs.fileno()), str(self.agent_number)]
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-X", "utf8", "-c", BOOT, *arguments],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,
            )
        self.loop.add_reader(self.link.fileno(), self._read, channel.Reader(self.link))
        # `add_reader` made it non-blocking, but a burst of orders must wait for room
        self.link.setblocking(True)
        self.renew(self.leases.renewed_at, self.leases.seconds)

    def close(self) -> None:
        """Hang up, on which the supervisor kills whatever is left, and exits."""
        self.loop.remove_reader(self.link.fileno())
        self.link.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout=2)

    def _send(self, *message: object, descriptors: list[int] | None = None) -> None:
        with contextlib.suppress(ConnectionError):  # _read deals with a dead supervisor
            channel.send(self.link, channel.frame(*message), descriptors or ())

    def renew(self, renewed_at: float, seconds: float) -> None:
        self.leases.renew(renewed_at, seconds)
        self._send("lease", renewed_at, seconds)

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
        watch = self.watches[run] = _Watch(self.loop.create_future(), on_start, on_usage)
        program = launch.command, launch.environment, launch.account.credentials, launch.limits
        resources = launch.resources._asdict()
        self._send(
            "start", run, self.leases.own.get(run), *program, resources, descriptors=launch.descriptors
        )
        return watch.exit

    def stop(self, run: int, soft_signal: int, grace_seconds: float) -> None:
        self._send("stop", run, int(soft_signal), grace_seconds)

    def suspend(self, run: int) -> None:
        self._send("suspend", run)

    def resume(self, run: int) -> None:
        self._send("resume", run)

    def _read(self, reader: channel.Reader) -> None:
        try:
            messages = reader.read()
        except ConnectionError:
            self._replace_supervisor()
            return
        for message in messages:
            match message:
                case ("started", run):
                    self.watches[run].on_start()
                case ("usage", run, usage):
                    self.watches[run].on_usage(msgspec.convert(usage, Usage))
                case ("failed", run, number):
                    self.watches.pop(run).exit.set_exception(OSError(number, os.strerror(number)))
                case ("ended", run, status, duration, interrupted, usage, at):
                    outcome = Exit(status, duration, interrupted, msgspec.convert(usage, Usage), at=at)
                    self.watches.pop(run).exit.set_result(outcome)

    def _replace_supervisor(self) -> None:
        logger.error("The supervisor died. Killing its jobs, which will run again, and starting another.")
        self.close()
        self._start_supervisor()
        while self.watches:
            _, watch = self.watches.popitem()
            watch.exit.set_result(Exit(interrupted=True, supervisor_died=True))
