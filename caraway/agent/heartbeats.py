"""Heartbeats, which renew the leases and tell the server of a failing check or user log."""

import asyncio
import contextlib
import math
import os

from websockets.asyncio.client import ClientConnection

from caraway import protocol
from caraway.agent.hardware.detection import free_disk_kb
from caraway.agent.health import HealthChecker
from caraway.agent.runs.manager import Runs
from caraway.agent.user_logs.writer import UserLogs
from caraway.clock import steady_time

BEATS_A_LEASE = 4
RECHECK_SECONDS = 1.0
SLIGHT_DISK_KB = 1024
AWAITS_UPGRADE = "Its upgrade is finished only when the jobs that it was running have ended"


class Heartbeats:
    """Each public coroutine runs for as long as one connection lasts."""

    def __init__(self, runs: Runs, user_logs: UserLogs, hardware: protocol.Hardware) -> None:
        self._runs = runs
        self._user_logs = user_logs
        self._hardware = hardware
        self.checker = HealthChecker(runs.supervisor, runs.accounts, runs.space)
        runs.on_configured.append(lambda: self.checker.configure(runs.settings.health_check))
        self.seconds = 0.0  # between heartbeats, as the server asks

    async def beat(self, socket: ClientConnection) -> None:
        while True:
            await self._runs.expire_cached_inputs()
            await self._runs.preparer.private_folders.expire()
            if not self._runs.live and self._disk_has_changed():
                await socket.close(reason="its free disk space has changed")  # only Hello reports it
            await self._until_due()
            await self._send(socket)

    async def check_scratch(self) -> None:
        """Check the scratch space once for each heartbeat, and more often while the check fails."""
        check = self._runs.self_check
        checked_at = -math.inf
        while True:
            if check.scratch_error or steady_time() - checked_at >= self.seconds:
                await asyncio.to_thread(check.check)
                checked_at = steady_time()
            await asyncio.sleep(RECHECK_SECONDS)

    async def report_errors(self, socket: ClientConnection) -> None:
        """Send an extra heartbeat whenever the answer of a check, or the error of a user log, changes."""
        reported: tuple[str, protocol.Health | None, list[protocol.LogError]] = "", None, []
        while True:
            errors = self._own_error(), self.checker.health, self._user_logs.errors
            if errors != reported:
                await self._send(socket)
                reported = errors
            await asyncio.sleep(RECHECK_SECONDS)

    def _own_error(self) -> str:
        """Why the agent can start no job, if it cannot."""
        return self._runs.self_check.scratch_error if self._runs.supervisor.can_start else AWAITS_UPGRADE

    async def _send(self, socket: ClientConnection) -> None:
        heartbeat = protocol.Heartbeat(
            sent=steady_time(),
            load=os.getloadavg()[0],
            scratch_error=self._own_error(),
            health=self.checker.health,
            log_errors=self._user_logs.errors,
        )
        await socket.send(protocol.encode(heartbeat))

    async def _until_due(self) -> None:
        """Wait until a heartbeat is due. A job with a short lease, even a new one, brings that forward."""
        began = steady_time()
        with contextlib.suppress(TimeoutError):
            while True:
                self._runs.lease_shortened.clear()
                shortest_lease = min(self._runs.supervisor.leases.own.values(), default=math.inf)
                due = began + min(self.seconds, shortest_lease / BEATS_A_LEASE)
                async with asyncio.timeout(due - steady_time()):
                    await self._runs.lease_shortened.wait()

    def _disk_has_changed(self) -> bool:
        """Whether free disk space has doubled or halved since it was offered. If so, update the offer.

        Otherwise a machine that started with a full disk would never get a job, and one that filled up would
        get jobs that do not fit.
        """
        with contextlib.suppress(OSError):
            offered = self._hardware.disk_kb
            free = free_disk_kb(self._runs.space.root)
            if max(offered, free) > 2 * min(offered, free) + SLIGHT_DISK_KB:
                self._hardware.disk_kb = free
                return True
        return False
