"""The agent's side of a visit: a command that the supervisor starts inside a run that is under way."""

import asyncio
import os
from dataclasses import dataclass, field

from caraway.agent.supervisor.client import Exit, SupervisorClient


@dataclass
class Visit:
    directory: str
    variables: dict[str, str]  # besides the job's
    command: list[str] = field(default_factory=list)
    streams: list[int] = field(default_factory=list)
    # Descriptors of a container's namespaces, in the order to join them: first as root, then as the account
    roots_namespaces: list[int] = field(default_factory=list)
    namespaces: list[int] = field(default_factory=list)
    inner_pid: int = 0  # a process in that container, whose limits it takes

    def start(
        self, supervisor: SupervisorClient, visit_id: int, run_id: int, session: str, kept: list[int]
    ) -> asyncio.Future[Exit]:
        """The supervisor holds the `kept` descriptors open, for the next agent."""
        order = {
            "command": self.command,
            "directory": self.directory,
            "variables": self.variables,
            "roots_namespace_count": len(self.roots_namespaces),
            "inner_pid": self.inner_pid,
        }
        record = {"run": run_id, "session": session}
        sent = [*self.streams, *self.roots_namespaces, *self.namespaces]
        return supervisor.enter(visit_id, run_id, order, record=record, kept=kept, sent=sent)

    def close(self) -> None:
        for descriptors in (self.streams, self.roots_namespaces, self.namespaces):
            while descriptors:
                os.close(descriptors.pop())
