"""The agents whose WebSocket for streams this process holds, and which caller each stream belongs to."""

from __future__ import annotations

import asyncio
from typing import Protocol

from caraway.protocol.streams import Frame, FrameKind


class Caller(Protocol):
    """What opened a stream: a task of this process, or another process."""

    def from_agent(self, link: Link, frame: Frame) -> None: ...


class Link:
    """Passes frames between one agent and its callers. The streams' windows bound what waits here."""

    def __init__(self, machine_id: int) -> None:
        self.machine_id = machine_id
        self.outgoing = asyncio.Queue[Frame]()
        self.closed = asyncio.Event()
        self.callers: dict[int, Caller] = {}  # by stream

    def to_agent(self, caller: Caller, frame: Frame) -> None:
        if self.closed.is_set():
            return
        if frame.kind is FrameKind.OPEN:
            if frame.stream in self.callers:
                return
            self.callers[frame.stream] = caller
        if frame.stream in self.callers:
            self.outgoing.put_nowait(frame)
        if frame.kind is FrameKind.CLOSE:
            self.callers.pop(frame.stream, None)

    def from_agent(self, frame: Frame) -> None:
        if caller := self.callers.get(frame.stream):
            if frame.kind is FrameKind.CLOSE:
                del self.callers[frame.stream]
            caller.from_agent(self, frame)

    def open(self) -> None:
        """Become the machine's link, in place of one that its agent has given up."""
        if earlier := held.get(self.machine_id):
            earlier.close()
        held[self.machine_id] = self

    def close(self) -> None:
        self.closed.set()
        if held.get(self.machine_id) is self:
            del held[self.machine_id]
        while self.callers:
            stream_id, caller = self.callers.popitem()
            caller.from_agent(self, Frame(FrameKind.LOST, stream_id))


held: dict[int, Link] = {}
"""By machine."""
