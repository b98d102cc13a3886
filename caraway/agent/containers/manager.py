"""The machine's container runtimes, and what the agent does for a run that has an image."""

import asyncio
import os
import secrets
import threading
from collections.abc import Callable

import msgspec

from caraway.agent.accounts import Account, AccountFinder
from caraway.agent.capabilities import Capabilities
from caraway.agent.containers import enclosing, image_files, trial
from caraway.agent.containers.registries import RegistryImage
from caraway.agent.containers.runtime import Command, Image, Runtime
from caraway.agent.failures import RunFailure
from caraway.agent.files.transfer_client import GivenUp
from caraway.agent.runs.live_run import Run
from caraway.agent.runs.setup import Setup
from caraway.agent.scratch import ScratchSpace
from caraway.agent.supervisor.client import SupervisorClient
from caraway.clock import steady_time
from caraway.language.images import Kind, kind_of
from caraway.protocol import Blame, Capability, Container, RunSpec
from caraway.protocol.hold_codes import HoldCode

POLL_SECONDS = 0.1
RETRY_SECONDS = 5.0


class Containers:
    def __init__(
        self,
        accounts: AccountFinder,
        space: ScratchSpace,
        supervisor: SupervisorClient,
        setup: Callable[[Run], Setup],
    ) -> None:
        self._supervisor = supervisor
        self._accounts = accounts
        self._space = space
        self._setup = setup
        self._runtimes: dict[str, Runtime] = {}  # those that work, in order of preference
        self._tried = threading.Event()

    async def advertise(self, capabilities: Capabilities) -> None:
        """Try each runtime, unless that has been done. The trials run as jobs do, so they need a lease."""
        while not self._tried.is_set():
            while steady_time() >= self._supervisor.leases.end(None):
                await asyncio.sleep(POLL_SECONDS)
            try:
                for runtime in trial.installed():
                    if runtime.name not in self._runtimes:
                        capability = await asyncio.to_thread(self._try_out, runtime)
                        if not capability.error:
                            self._runtimes[runtime.name] = runtime
                        capabilities.set(runtime.name, capability)
            except (GivenUp, OSError):  # the lease has ended, or there is no scratch folder
                await asyncio.sleep(RETRY_SECONDS)
            else:
                self._tried.set()

    def _try_out(self, runtime: Runtime) -> Capability:
        try:
            account = self._trusted_account() or self._accounts.find(self._accounts.rules.own)
        except RunFailure as error:
            return Capability(error=str(error))
        folder = self._space.make_folder(f"trial_{secrets.token_hex(4)}", account)
        try:
            spec = RunSpec(id=0, job="", container=Container(image="trial"))
            run = Run(spec, account=account, folder=folder, directory=folder)
            return trial.try_out(self._setup(run), runtime)
        finally:
            self._space.remove_folder(folder)

    def _trusted_account(self) -> Account | None:
        """The reserved uid that no slot has, so no job can tamper with its work. None: there is no such."""
        return self._accounts.find(None, slot_index=0) if self._accounts.rules.can_switch else None

    def fetch(self, run: Run) -> Image:
        """Make the run's image ready. It blocks, and raises RunFailure or GivenUp."""
        container = run.spec.container
        assert container
        runtime = self._runtime(run)
        setup = self._setup(run)
        name = container.image
        if kind_of(name) is Kind.REGISTRY:
            image = RegistryImage(setup, runtime, container, self._trusted_account()).get()
            return msgspec.structs.replace(image, runtime=runtime.name)
        path = (image_files.fetch_sent if container.is_sent else image_files.on_machine)(setup, name)
        assert run.account
        with run.account.acting():
            is_file = not os.path.isdir(path)
        if is_file and runtime.needs_folder:
            path = image_files.unpack_sif(setup, runtime, path, name)
        return Image(runtime=runtime.name, path=path)

    def enclose(self, run: Run, job: Command) -> Command:
        """The command that runs the job's in the image that was fetched for the run. It blocks."""
        assert run.image
        return enclosing.enclose(run, self._runtime(run), run.image, job)

    def _runtime(self, run: Run) -> Runtime:
        """The one that the run's image was fetched for, or else the best."""
        while not self._tried.wait(POLL_SECONDS):
            if run.stopped.is_set():
                raise GivenUp
        for runtime in self._runtimes.values():
            if run.image is None or run.image.runtime == runtime.name:
                return runtime
        reason = "The job has a container image, and this machine can run neither Apptainer nor Podman"
        raise RunFailure(reason, HoldCode.FailedToCreateProcess, blame=Blame.UNSURE)
