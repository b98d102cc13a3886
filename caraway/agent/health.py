"""The admin's health check, which the supervisor runs from time to time. Heartbeats carry its answer."""

import asyncio
import logging
import random
import threading

from caraway.agent.accounts import Account, AccountFinder
from caraway.agent.files.transfer_client import GivenUp
from caraway.agent.requests import scripts
from caraway.agent.scratch import ScratchSpace
from caraway.agent.supervisor.client import SupervisorClient
from caraway.clock import steady_time
from caraway.errors import CarawayError
from caraway.protocol import Health, HealthCheck, RunScript
from caraway.transfer.bundles import printable

logger = logging.getLogger(__name__)

RECHECK_SECONDS = 10.0  # at most, after a failure
LEASE_POLL_SECONDS = 0.2
LONGEST_LINE = 300
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
SCRIPT_IDS = range(3 << 30, 7 << 29)  # which no agent request or set-up program has


class HealthChecker:
    """`health` is the last answer, or None before the first. Call its methods on the event loop."""

    def __init__(self, supervisor: SupervisorClient, accounts: AccountFinder, space: ScratchSpace) -> None:
        self.health: Health | None = None
        self._supervisor = supervisor
        self._accounts = accounts
        self._space = space
        self._check: HealthCheck | None = None
        self._repeating: asyncio.Task[None] | None = None

    def configure(self, check: HealthCheck | None) -> None:
        if check == self._check:
            return
        if self._repeating:
            self._repeating.cancel()
        if self.health and (check is None or check.command != self.health.command):
            self.health = None
        self._check = check
        self._repeating = asyncio.create_task(self._repeat(check)) if check else None

    async def _repeat(self, check: HealthCheck) -> None:
        while True:
            while steady_time() >= self._supervisor.leases.end(None):  # the supervisor would start nothing
                self.health = None
                await asyncio.sleep(LEASE_POLL_SECONDS)
            await self._check_once(check)
            is_failing = self.health and self.health.error
            await asyncio.sleep(min(check.interval, RECHECK_SECONDS) if is_failing else check.interval)

    async def _check_once(self, check: HealthCheck) -> None:
        """Return once its processes are gone. One that waits for a dead file server fails long before."""
        script_id = random.choice(SCRIPT_IDS)
        stopped = threading.Event()
        running = asyncio.create_task(self._run(check.command, script_id, stopped))
        try:
            await asyncio.wait([running], timeout=check.timeout)
        finally:
            stopped.set()
            scripts.stop(self._supervisor, script_id)
        error = running.result() if running.done() else f"did not finish within {check.timeout:g} s"
        self._note(Health(command=check.command, error=printable(error)))
        await asyncio.wait([running])

    async def _run(self, command: str, script_id: int, stopped: threading.Event) -> str:
        """How it failed, as words that follow "Its health check". Empty if it passed."""
        program = RunScript(command=["/bin/sh", "-c", command], directory="/", environment={"PATH": PATH})
        try:
            account = await asyncio.to_thread(self._account)
            script = scripts.Script(script_id, account, stopped, self._supervisor, self._space)
            status, output = await script.run(program, scripts.tail, errors=True)
        except GivenUp:
            return "was stopped"
        except (CarawayError, OSError) as error:
            return f"cannot be run: {error}"
        return _describe(status, output) if status else ""

    def _account(self) -> Account:
        """An admin may run programs as root only where the agent allows that."""
        rules = self._accounts.rules
        if not rules.can_switch:
            return self._accounts.find(rules.own)
        return self._accounts.find("root" if rules.allow_root else "nobody")

    def _note(self, health: Health) -> None:
        failed_before = bool(self.health and self.health.error)
        if bool(health.error) != failed_before:
            logger.warning("The health check %s.", health.error or "passes again")
        self.health = health


def _describe(status: int, output: bytes) -> str:
    ending = f"exited with code {status}" if status > 0 else f"was killed by signal {-status}"
    last_line = output.decode(errors="replace").strip().rpartition("\n")[2].strip().removesuffix(".")
    return f"{ending}: {last_line[:LONGEST_LINE]}" if last_line else ending
