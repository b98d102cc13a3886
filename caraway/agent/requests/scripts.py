"""Running a user's program for an agent request.

The supervisor runs it like a job. Its id there is the request's, negated so that no run has the same.
"""

import asyncio
import contextlib
import errno
import itertools
import os
import signal
import threading
from collections.abc import Callable
from io import FileIO

from caraway.agent.accounts import Account
from caraway.agent.failures import RunFailure
from caraway.agent.files.transfer_client import GivenUp
from caraway.agent.scratch import ScratchSpace
from caraway.agent.supervisor.client import SupervisorClient
from caraway.agent.supervisor.launch import explain_exec_error, open_launch
from caraway.protocol import RunScript
from caraway.protocol.hold_codes import HoldCode
from caraway.transfer.bundles import trying_to
from caraway.transfer.reader import open_regular

GRACE_SECONDS = 5
RETRY_SECONDS = 1
TAIL_BYTES = 4096


def tail(output: FileIO) -> bytes:
    output.seek(max(output.seek(0, os.SEEK_END) - TAIL_BYTES, 0))
    return output.read(TAIL_BYTES)


class Script:
    """Runs programs for one agent request, until that is `stopped`."""

    def __init__(
        self,
        agent_request: int,
        account: Account,
        stopped: threading.Event,
        supervisor: SupervisorClient,
        space: ScratchSpace,
    ) -> None:
        self.agent_request = agent_request
        self.account = account
        self.stopped = stopped
        self.supervisor = supervisor
        self.space = space

    async def run(
        self, script: RunScript, read: Callable[[FileIO], bytes], errors: bool
    ) -> tuple[int, bytes]:
        """Return the program's exit code or negated signal, and what `read` takes of its output.

        With `errors`, that includes its standard error. A broken scratch space is waited out: it is this
        machine's fault, and must not fail a DAG's node.
        """
        tries = itertools.count()
        while not self.stopped.is_set():
            name = f"request_{self.agent_request}_{next(tries)}"
            result = await self._run_in(name, script, read, errors)
            if result is not None:
                return result
            await asyncio.sleep(RETRY_SECONDS)
        raise GivenUp

    async def _run_in(
        self, name: str, script: RunScript, read: Callable[[FileIO], bytes], errors: bool
    ) -> tuple[int, bytes] | None:
        """Try once, in a new folder. None if that failed, the lease ran out or the supervisor died."""
        try:
            folder = await asyncio.to_thread(self.space.make_folder, name, self.account)
        except OSError:
            return None
        output = f"{folder}/output"
        try:
            status = await self._attempt(script, ("", output, output if errors else ""))
            if status is None:
                return None
            return status, await asyncio.to_thread(self._read, output, read)
        except RunFailure as error:
            # Waiting would not help an account that may not enter the scratch space
            if error.failure.code == HoldCode.UnableToOpenOutput and error.failure.subcode != errno.EACCES:
                return None
            raise
        finally:
            await asyncio.to_thread(self.space.remove_folder, folder)

    async def _attempt(self, script: RunScript, streams: tuple[str, str, str]) -> int | None:
        launch = await asyncio.to_thread(
            open_launch, self.account, script.command, script.environment, script.directory, streams
        )
        with contextlib.closing(launch):
            if self.stopped.is_set():
                raise GivenUp
            exited = self.supervisor.start(-self.agent_request, launch)
        try:
            outcome = await exited
        except OSError as failure:
            raise await asyncio.to_thread(explain_exec_error, launch, failure) from failure
        if self.stopped.is_set():
            raise GivenUp
        return None if outcome.interrupted else outcome.status

    def _read(self, path: str, read: Callable[[FileIO], bytes]) -> bytes:
        with self.account.acting(), trying_to("read", path), open_regular(path) as file:
            return read(file)


def stop(supervisor: SupervisorClient, agent_request: int) -> None:
    supervisor.stop(-agent_request, signal.SIGTERM, GRACE_SECONDS)
