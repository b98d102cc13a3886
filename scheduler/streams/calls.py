"""The streams that this process has opened, and the path that each takes to its agent."""

from __future__ import annotations

import asyncio
import secrets
from typing import Protocol

from caraway.protocol.multiplexing import Stream, StreamBroken
from caraway.protocol.streams import Frame, FrameKind


class Path(Protocol):
    """A way to an agent: its link in this process, or the process that holds that."""

    def to_agent(self, caller: Call, frame: Frame) -> None: ...


class Call:
    """One stream. Its OPEN may go by several paths, and it keeps to the one by which the agent answers."""

    def __init__(self, machine_id: int) -> None:
        self.machine_id = machine_id
        self.stream = Stream(secrets.randbits(64), self._send)
        self.tried: set[Path] = set()
        self.path: Path | None = None
        self.answered = asyncio.Event()

    def _send(self, frame: Frame) -> None:
        for path in (self.path,) if self.path else self.tried:
            path.to_agent(self, frame)

    def from_agent(self, link: Path, frame: Frame) -> None:
        if self.path is None and frame.kind is not FrameKind.LOST:
            self.path = link
            self.answered.set()
        if link is not self.path:
            return
        if frame.kind is FrameKind.LOST:
            self.stream.end(StreamBroken("The connection to the job's machine broke."))
        else:
            self.stream.receive(frame)


under_way: dict[int, Call] = {}
"""By stream."""
