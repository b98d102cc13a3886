"""What the supervisor keeps of each run for the next agent, until an agent says that the result is safe."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from caraway.agent.supervisor import channel
from caraway.clock import boot_id

FILE_NAME = "supervisor-results"


@dataclass(slots=True)
class Kept:
    """One run. The supervisor reads none of it."""

    record: dict[str, Any]  # as the agent gave it
    messages: dict[str, bytes] = field(default_factory=dict)  # by name, the last that was sent of the run
    descriptors: list[int] = field(default_factory=list)  # of what must stay open while there is no agent

    def close_descriptors(self) -> None:
        while self.descriptors:
            os.close(self.descriptors.pop())


class Records:
    """They are in memory, so a short run costs no write. Only a supervisor that exits alone saves them."""

    def __init__(self, agent_number: int) -> None:
        self.by_run: dict[int, Kept] = {}
        self.are_complete = False  # every run that began here is among them, or is known to the server
        self._origin = agent_number, boot_id()

    def keep(self, run: int, record: dict[str, Any], descriptors: list[int]) -> None:
        self.forget(run)
        self.by_run[run] = Kept(record, descriptors=descriptors)

    def forget(self, run: int) -> None:
        if kept := self.by_run.pop(run, None):
            kept.close_descriptors()

    def forget_unstarted(self) -> None:
        for run in [run for run, kept in self.by_run.items() if "started" not in kept.messages]:
            self.forget(run)

    def replay(self) -> Iterator[tuple[bytes, list[int]]]:
        """The frames that tell a new agent of the runs, each with its descriptors."""
        for run, kept in self.by_run.items():
            yield channel.frame("kept", run, kept.record, len(kept.descriptors)), kept.descriptors
            yield b"".join(kept.messages.values()), []

    def save(self, home: str) -> None:
        """Leave the records for the next supervisor. If the disk refuses, their jobs run again."""
        runs = {run: (kept.record, kept.messages) for run, kept in self.by_run.items()}
        data = channel.pack((self._origin, self.are_complete, runs))
        with contextlib.suppress(OSError), open(f"{home}/{FILE_NAME}", "wb", opener=_private) as file:
            file.write(data)

    def load(self, home: str) -> None:
        """Take what the last supervisor saved, unless it is cut short or from another home or boot.

        After a power cut, a finished job's files may be less than it wrote.
        """
        path = f"{home}/{FILE_NAME}"
        with contextlib.suppress(OSError, EOFError, ValueError, TypeError), open(path, "rb") as file:
            os.unlink(path)
            origin, are_complete, runs = channel.unpack(file.read())
            if origin == self._origin:
                self.by_run = {run: Kept(*saved) for run, saved in runs.items()}
                self.are_complete = are_complete


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
