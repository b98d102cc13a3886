"""The supervisor's side of its link to the agent, which may end and be taken up by the next agent."""

import array
import contextlib
import os
import select
import socket
from typing import Any

from caraway.agent.supervisor import channel
from caraway.agent.supervisor.records import Records
from caraway.agent.tmpfiles import exempt_from_ageing


class AgentLink:
    """Never waits for the agent, so that one which is frozen cannot keep a job alive past its lease.

    `home` is the agent's folder. Without it and `listener`, no other agent can come.
    """

    def __init__(
        self, first: socket.socket, listener: socket.socket | None, home: str, agent_number: int
    ) -> None:
        self.socket: socket.socket | None = first
        self.reader = channel.Reader(first)
        self.records = Records(agent_number)
        self._outbox = bytearray()
        self._unsent_descriptors: list[int] = []
        self._listener = listener
        self._home = home
        self._exemptions: list[int] = []
        if listener:
            listener.listen()  # again, so that whoever connects is told this process's pid
            listener.setblocking(False)
            self._home_folder = os.open(home, os.O_PATH)
            self.records.load(home)

    def wait(self, wakeups: int, seconds: float | None) -> list[int]:
        """Wait until there is something to read, or room to send. Returns the descriptors to read."""
        poller = select.poll()  # `select` takes no descriptor above 1023, which a later agent's may be
        poller.register(wakeups, select.POLLIN)
        if self._listener:
            poller.register(self._listener, select.POLLIN)
        if self.socket:
            poller.register(self.socket, select.POLLIN | (select.POLLOUT if self._outbox else 0))
        events = poller.poll(None if seconds is None else seconds * 1000)
        return [descriptor for descriptor, event in events if event != select.POLLOUT]

    @property
    def is_abandoned(self) -> bool:
        """Whether there is no agent, and none can come: the last one quit, or its home has been deleted."""
        if self.socket:
            return False
        with contextlib.suppress(OSError):
            return self._listener is None or os.fstat(self._home_folder).st_nlink == 0
        return False

    def receive(self, ready: list[int]) -> list[tuple[Any, ...]]:
        """The orders that have arrived. Raises ConnectionError as the agent goes, after its last order."""
        if not (self.socket and self.socket.fileno() in ready):
            return []
        try:
            return self.reader.read()
        except ConnectionError:
            self._hang_up(self.socket)
            raise

    def _hang_up(self, link: socket.socket) -> None:
        link.close()
        self.socket = None
        self._outbox.clear()
        self._unsent_descriptors.clear()
        for descriptor in self.reader.descriptors:  # of an order that was cut short
            os.close(descriptor)
        self.records.forget_unstarted()
        if self._listener:
            with contextlib.suppress(OSError):
                for folder in (self._home, f"{self._home}/scratch"):
                    self._exemptions.append(exempt_from_ageing(folder))

    def accept(self, ready: list[int]) -> bool:
        """Take a new agent, if one has called and there is no other. Any account can call, so check."""
        if not (self._listener and self._listener.fileno() in ready):
            return False
        try:
            caller, _ = self._listener.accept()
        except OSError:
            return False
        if self.socket or channel.peer_of(caller).uid != os.getuid():
            caller.close()
            return False
        self.socket = caller
        self.reader = channel.Reader(caller)
        while self._exemptions:
            os.close(self._exemptions.pop())
        return True

    def replay(self) -> None:
        """Tell the agent of the runs that an earlier one left."""
        for frames, descriptors in self.records.replay():
            self._outbox += frames
            self._unsent_descriptors += descriptors

    def send(self, name: str, *values: object) -> None:
        """Queue a message. One whose first value is a run with a record is also kept for the next agent."""
        frame = channel.frame(name, *values)
        if values and isinstance(values[0], int) and (kept := self.records.by_run.get(values[0])):
            kept.messages[name] = frame
        if self.socket:
            self._outbox += frame

    def flush(self) -> None:
        """Send as much as the socket takes. Descriptors go with the first bytes, ahead of their messages."""
        if not (self.socket and self._outbox):
            return
        with contextlib.suppress(BlockingIOError, ConnectionError):  # `receive` deals with a dead agent
            while descriptors := self._unsent_descriptors[: channel.MOST_DESCRIPTORS]:
                rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors)
                self.socket.sendmsg([self._outbox[:1]], [rights], socket.MSG_DONTWAIT)
                del self._outbox[:1]
                del self._unsent_descriptors[: len(descriptors)]
            del self._outbox[: self.socket.send(self._outbox, socket.MSG_DONTWAIT)]

    def stop_listening(self) -> None:
        if self._listener:
            self._listener.close()
            self._listener = None

    def close(self) -> None:
        """Leave the results for the next agent, which finds them once its call is refused."""
        if not self.is_abandoned:
            self.records.save(self._home)
        self.stop_listening()
