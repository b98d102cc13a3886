"""Making a run ready to start: its account, folder, inputs and streams. It blocks, so it runs on a thread."""

import os
from dataclasses import dataclass, field
from functools import partial

from caraway.agent import scratch
from caraway.agent.accounts import Account, AccountFinder
from caraway.agent.containers.manager import Containers
from caraway.agent.containers.runtime import Command
from caraway.agent.environments.activation import activate
from caraway.agent.environments.provider import Environments
from caraway.agent.failures import RunFailure, failing_as
from caraway.agent.files import credentials
from caraway.agent.files.input_cache import InputCache
from caraway.agent.files.inputs import bring_in
from caraway.agent.files.run_files import RunFiles, UrlMover
from caraway.agent.files.transfer_client import GivenUp, TransferClient
from caraway.agent.files.transfer_retries import RetryTracker
from caraway.agent.hardware.gpu_access import GpuAccess
from caraway.agent.hardware.gpus import confining_environment
from caraway.agent.outbox import Outbox
from caraway.agent.runs import apps, job_wrapper, standard_input
from caraway.agent.runs.disk_watch import DiskWatch
from caraway.agent.runs.live_run import Run
from caraway.agent.runs.private_folders import PrivateFolders
from caraway.agent.runs.setup import Setup
from caraway.agent.runs.slot_uids import SlotUids
from caraway.agent.software.cache import SoftwareCache
from caraway.agent.supervisor.client import Launch, SupervisorClient
from caraway.agent.supervisor.launch import limits_of, open_launch
from caraway.agent.urls.plugins import MachinePlugins
from caraway.clock import steady_time
from caraway.protocol import SCRATCH, Blame, RunSpec, UrlTransfer
from caraway.protocol.hold_codes import HoldCode

MOST_SPARE_SECONDS = 10  # of its lease, that a run must have left to start


@dataclass
class RunPreparer:
    accounts: AccountFinder
    slot_uids: SlotUids
    space: scratch.ScratchSpace
    cache: InputCache
    transfer_client: TransferClient
    supervisor: SupervisorClient
    outbox: Outbox
    software: SoftwareCache
    environments: Environments = field(default_factory=Environments)
    gpu_access: GpuAccess = field(default_factory=GpuAccess)

    def __post_init__(self) -> None:
        self.containers = Containers(self.accounts, self.space, self.supervisor, self.setup)
        self.private_folders = PrivateFolders(self.space)
        self.disk_watch = DiskWatch(self.space, self.supervisor, self.software)
        self.plugins = MachinePlugins(self.accounts)

    def prepare(self, run: Run, machine: str) -> Launch:
        """Make the run's folder, fetch its inputs, and make its first launch.

        Raises RunFailure or GivenUp. Whatever was made by then is noted in the run, for the caller to remove.
        """
        self._make_folder(run, machine)
        if run.files:
            with run.files.timing(run.inputs):
                bring_in(run.files)
        if run.spec.credentials:
            credentials.link_proxy(run)
        if run.spec.environment_file:
            self.environments.provide(self.setup(run), run.spec.environment_file)
        if run.spec.container:
            run.image = self.containers.fetch(run)
        if run.spec.app:
            apps.prepare(run)
        return self.launch(run)

    def prepare_to_send(self, run: Run, machine: str) -> None:
        """Prepare a run that only sends an earlier run's outputs. Its own plugins come with its inputs."""
        self._make_folder(run, machine)
        if run.files and run.files.plan.urls and run.files.plan.urls.plugins:
            bring_in(run.files)

    def _make_folder(self, run: Run, machine: str) -> None:
        spec = run.spec
        if spec.failure:
            raise RunFailure(spec.failure.reason, spec.failure.code, spec.failure.subcode)
        limits_of(spec)  # to refuse them before any transfer
        account = run.account = self._account_for(run)
        what = f"Cannot make a scratch folder in '{self.space.parent}'"
        with failing_as(HoldCode.FailedToCreateProcess, what, Blame.OWNER_HERE):
            folder = run.folder = self.space.create(spec, account)
        if spec.app and spec.app.runs_in_home:
            spec.directory = apps.home_of(run)
        run.directory = spec.directory or folder
        run.streams = {
            stream: os.path.join(run.directory, path.replace(SCRATCH, folder) or os.devnull)
            for stream, path in (("stdout", spec.output), ("stderr", spec.error))
        }
        run.files = self.files_of(run, machine)
        if spec.credentials:
            reader = credentials.CredentialReader(run, self.transfer_client)
            reader.provide(self.retries(run, "a job's credentials"))

    def launch(self, run: Run) -> Launch:
        """Open a prepared run's streams. Each checkpoint repeats this, perhaps in a later agent."""
        spec = run.spec
        folder = run.folder
        assert run.account and folder

        def expand(text: str) -> str:
            return text.replace(SCRATCH, folder)

        # Opening the streams empties them, which needs the lease. A short lease that is nearly over waits for
        # the next heartbeat, or the job would be killed as it starts
        lease_seconds = self.supervisor.leases.length(spec.id)
        self._await_lease(run, spare_seconds=min(lease_seconds / 2, MOST_SPARE_SECONDS))
        launch = open_launch(
            run.account,
            _command(spec, folder),
            activate(_environment(spec, folder), run),
            run.directory,
            (expand(spec.input), *run.streams.values()),
            spec.appends or run.checkpoints is not None,
        )
        launch.limits = limits_of(spec)
        launch.resources = spec.resources
        if spec.transfer and spec.transfer.follows_input:
            standard_input.make_pipe(launch)
        try:
            if spec.terminal:
                from caraway.agent.terminals import own_program

                own_program.attach(launch, run, spec.terminal)
            self._confine(launch, run)
        except BaseException:
            launch.close()
            raise
        return launch

    def _confine(self, launch: Launch, run: Run) -> None:
        """The last step of a launch, so that the admin's wrapper comes before all else in its command."""
        launch.closed_devices = self._closed_devices(run)
        gpu_variables = self.gpu_access.environment(run.spec.gpus) if launch.closed_devices else {}
        launch.environment |= gpu_variables
        if run.image and run.folder:  # the image has its own PATH, on which the program is looked for
            job = Command(_command(run.spec, run.folder), _environment(run.spec, run.folder) | gpu_variables)
            launch.command, launch.environment = self.containers.enclose(run, job)
        job_wrapper.wrap(launch, run)
        if not run.image:  # a container has folders of its own
            self.private_folders.enclose(launch, run)

    def _closed_devices(self, run: Run) -> tuple[int, ...]:
        can_close = run.settings.hides_gpus and not self.supervisor.devices_error
        return self.gpu_access.hidden_from(run.spec.gpus) if can_close else ()

    def files_of(self, run: Run, machine: str) -> RunFiles | None:
        """What moves the files of a run that has its account and folder, if it has any to move."""
        spec = run.spec
        if not (spec.transfer and run.account and run.folder):
            return None
        return RunFiles(
            run=spec.id,
            job=spec.job,
            plan=spec.transfer,
            account=run.account,
            scratch=run.folder,
            directory=run.directory,
            streams=run.streams,
            machine=machine,
            transfer_client=self.transfer_client,
            cache=self.cache,
            stopped=run.stopped,
            received=run.inputs,
            delivered=run.outputs,
            await_lease=partial(self._await_lease, run),
            retries=partial(self.retries, run),
            urls=self._url_mover(run, spec.transfer.urls) if spec.transfer.urls else None,
        )

    def _url_mover(self, run: Run, plan: UrlTransfer) -> UrlMover:
        from caraway.agent.urls.run_urls import RunUrls

        reader = credentials.CredentialReader(run, self.transfer_client)
        await_lease = partial(self._await_lease, run)
        return RunUrls(plan, self.setup(run), self.plugins, reader, await_lease, partial(self.retries, run))

    def setup(self, run: Run) -> Setup:
        return Setup(
            run, self.supervisor, self.software, self.outbox, self.disk_watch, self._closed_devices(run)
        )

    def _account_for(self, run: Run) -> Account:
        spec = run.spec
        account = self.accounts.find(spec.account, spec.slot_index)
        if spec.account or not account.credentials:
            return account
        what = "Cannot make a slot's uid ready for a job"
        with failing_as(HoldCode.FailedToCreateProcess, what, Blame.OWNER_HERE):
            run.loan = self.slot_uids.lend(spec.slot_index, spec.owner)
        return run.loan.account

    def _await_lease(self, run: Run, spare_seconds: float = 0) -> None:
        """Wait until the lease has `spare_seconds` left. Without a lease, another run may have the job."""
        while steady_time() + spare_seconds >= self.supervisor.leases.end(run.spec.id):
            if run.stopped.wait(0.1):
                break
        if run.stopped.is_set():
            raise GivenUp

    def retries(self, run: Run, what: str) -> RetryTracker:
        """A tracker for one transfer of the run, which reports its failures through the outbox."""

        def report(error: str, stuck: bool) -> None:
            self.outbox.loop.call_soon_threadsafe(self.outbox.transferring, run.spec.id, error, stuck)

        return RetryTracker(what, report, lambda: self.outbox.connected)


def has_to_fetch(spec: RunSpec) -> bool:
    """Whether preparing the run is likely to wait for something from elsewhere."""
    return bool(spec.transfer or spec.credentials or spec.environment_file or spec.container)


def _command(spec: RunSpec, folder: str) -> list[str]:
    return [word.replace(SCRATCH, folder) for word in (spec.executable, *spec.arguments)]


def _environment(spec: RunSpec, folder: str) -> dict[str, str]:
    defaults = scratch.scratch_environment(folder)
    asked = {name: text.replace(SCRATCH, folder) for name, text in spec.environment.items()}
    # With getenv, a job that submits another would hand on its own values of these
    fixed = {name: text for name, text in defaults.items() if name.startswith("_CONDOR_")}
    return defaults | asked | fixed | confining_environment(spec.environment)
