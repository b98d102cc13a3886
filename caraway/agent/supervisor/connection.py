"""Getting a supervisor: the one that an earlier agent of this home left running, or else a new one."""

import contextlib
import logging
import signal
import socket
import subprocess
import sys
import time
import zlib
from pathlib import Path
from typing import Any

from caraway.agent.supervisor import address, channel, processes, scope
from caraway.errors import CarawayError, Conflict

logger = logging.getLogger(__name__)

PACKAGE_ROOT = str(Path(__file__).parents[3])
# The supervisor starts without site-packages, to stay small.
BOOT = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from caraway.agent.supervisor.main import main; main(sys.argv[2], *map(int, sys.argv[3:]))"
)
SHARED_MODULES = ("clock.py", "resources.py", "agent/tmpfiles.py")  # all that it imports from outside
EXIT_SECONDS = 2
PAUSE_SECONDS = 0.01


class Connection:
    """The agent's end of the link to one supervisor."""

    def __init__(self, link: socket.socket, pid: int, is_outdated: bool = False) -> None:
        self.link = link
        self.pid = pid
        self.is_outdated = is_outdated  # it runs other code than is installed
        self.reader = channel.Reader(link)

    @property
    def is_open(self) -> bool:
        return self.link.fileno() >= 0

    def greeting(self) -> list[tuple[Any, ...]]:
        """Wait for the supervisor's first messages, up to "ready"."""
        messages: list[tuple[Any, ...]] = []
        try:
            while not any(name == "ready" for name, *_ in messages):
                messages += self.reader.read()
        except ConnectionError:
            raise CarawayError("The supervisor process died as the agent started.") from None
        return messages

    def await_exit(self) -> None:
        deadline = time.monotonic() + EXIT_SECONDS
        while processes.is_alive(self.pid) and time.monotonic() < deadline:
            time.sleep(PAUSE_SECONDS)


def _code_checksum() -> int:
    """A number that changes with the Python or the files that a new supervisor would run."""
    shared = (Path(PACKAGE_ROOT, "caraway", name) for name in SHARED_MODULES)
    checksum = zlib.crc32(sys.version.encode())
    for file in (*sorted(Path(__file__).parent.rglob("*.py")), *shared):
        checksum = zlib.crc32(file.read_bytes(), checksum)
    return checksum


def find_supervisor(home: Path, agent_number: int) -> Connection | None:
    """The supervisor that is waiting for this home's next agent, if there is one."""
    noted = address.read(home)
    if noted is None or noted.agent_number != agent_number:
        return None
    deadline = time.monotonic() + address.CALL_SECONDS
    while link := noted.connect():
        pid = channel.peer_of(link).pid
        if pid:  # 0 stands for a process of another pid namespace
            processes.send_signal([pid], signal.SIGCONT)
        with contextlib.suppress(ConnectionError):
            if link.recv(1, socket.MSG_PEEK):
                return Connection(link, pid, is_outdated=noted.code != _code_checksum())
        link.close()  # it is exiting, or has yet to see the last agent go
        if time.monotonic() > deadline:
            raise Conflict(f"Another agent has the jobs of {home}. Give each its own --home.")
        time.sleep(PAUSE_SECONDS)
    return None


def start_supervisor(home: Path | None, agent_number: int) -> Connection:
    link, theirs = socket.socketpair()
    with contextlib.ExitStack() as sockets:
        descriptors = [sockets.enter_context(theirs).fileno()]
        if home:
            try:
                listener = sockets.enter_context(address.listen(home, agent_number, _code_checksum()))
                descriptors.append(listener.fileno())
            except OSError as error:
                logger.error("Jobs will not outlive this agent, which cannot write in its home: %s", error)
        arguments = map(str, [PACKAGE_ROOT, home or "", agent_number, *descriptors])
        process = subprocess.Popen(
            [
                *scope.command_prefix(agent_number),
                sys.executable,
                "-I",
                "-S",
                "-X",
                "utf8",
                "-c",
                BOOT,
                *arguments,
            ],
            pass_fds=descriptors,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )
    process.returncode = 0  # `await_exit` reaps it, as it does one that this process started before an exec
    return Connection(link, process.pid)
