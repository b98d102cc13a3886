"""The messages for joining, reports and orders, and how a frame is encoded and decoded."""

from __future__ import annotations

from enum import StrEnum

import msgspec
from msgspec import Struct

from caraway.errors import NotAllowed
from caraway.protocol.agent_requests import AgentRequests
from caraway.protocol.apps import App
from caraway.protocol.basics import Amount, Message, Seconds, Small, Text
from caraway.protocol.containers import Container
from caraway.protocol.credentials import Credentials
from caraway.protocol.environment_file import EnvironmentFile
from caraway.protocol.files import Checkpointing, Transfer
from caraway.protocol.interactive import Interactive, OwnTerminal
from caraway.protocol.machine_settings import MachineSettings
from caraway.protocol.reads import InputWanted
from caraway.protocol.streams import OpenStreamLink
from caraway.protocol.usage import TransferStats, Usage
from caraway.resources import Resources

VERSION = 4
"""An agent and its server must have the same. Raise it with any change to what either sends or expects.

No field or branch serves a peer of another version. Only `protocol` in the first message, and Refused, are
the same in every version, so that such a peer can be told why it is refused.
"""
PATH = "/agent"
POOL_HEADER = "Caraway-Pool"
"""Carries the pool's identity in an agent's HTTP calls. Only a server that knows the token echoes it."""

# From the agent


class Capability(Struct, kw_only=True):
    """Something that the agent has tried, such as a container runtime."""

    detail: Text = ""  # for the machine's page, such as a version
    error: Text = ""  # why it cannot be used
    attributes: dict[Text, bool | Small | Text] = {}  # for the slots' ads, such as HasSingularity


class Hardware(Struct, kw_only=True):
    """What the machine offers to jobs."""

    cpus: Small
    memory_mb: Amount
    reserved_memory_mb: Amount = 0  # the part of it that the agent keeps all jobs out of
    disk_kb: Amount
    arch: Text  # as HTCondor spells it: X86_64, aarch64
    system: dict[Text, bool | Small | Text] = {}  # such as OpSysAndVer, Microarch and has_avx2
    gpus: list[Text] = []  # device ids, as CUDA_VISIBLE_DEVICES takes them
    gpu_properties: dict[Text, float | Text] = {}  # such as Capability: what holds for all of them
    allowed_gpus: list[Text] | None = None  # numbers and UUIDs, if the agent has its own CUDA_VISIBLE_DEVICES
    capabilities: dict[Text, Capability] = {}  # by the name that the machine's page shows


class Accounts(Struct, kw_only=True):
    """Whose jobs the agent takes. The server matches by this, and the agent checks again."""

    own: Text
    can_switch: bool
    allow_root: bool = False
    run_others_as_self: bool = False

    def refusal(self, account: str | None) -> str | None:
        """Why a job of this Unix account (None: the owner has none) cannot run here, if it cannot."""
        if account == "root" and not self.allow_root:
            return "its agent refuses root's jobs (start it with --allow-root to take them)"
        if not (self.can_switch or self.run_others_as_self or account == self.own):
            return (
                f"its agent cannot switch accounts, so it takes only the jobs of {self.own} "
                "(start it as root, or with --run-others-as-self)"
            )
        return None


class Hello(Message, kw_only=True):
    """The agent's first message. Any run of an earlier agent here is among its `runs`, or has no process.

    No field has a default, so whatever stands in for an agent has to say all that a real one does.
    """

    protocol: int
    version: Text
    instance: Text  # made once for the agent's folder: tells a restart from a second agent on one token
    hardware: Hardware
    accounts: Accounts
    runs: list[Amount]  # all that it still runs, or holds an unacknowledged result of
    log_cursor: tuple[Amount, Amount]  # of the last user log entry on disk
    just_started: bool  # it has no record from before it started, so cannot tell which other runs had begun
    pool: Text  # the one that its runs and its cursor belong to. Empty: its folder has no record of one
    newest_run: Amount  # the highest run id that it knows. A database that never issued it is an older copy
    # The runs whose programs ended by themselves, which the server may have given up meanwhile
    results: list[Ended]
    sending: list[Started]  # those of them that have yet to send their files


class Started(Message, kw_only=True):
    """A run's program has started. `age` is how long ago: the server keeps the time, so no report has one."""

    run: Amount
    age: Seconds = 0
    inputs: TransferStats | None = None


class Progress(Message, kw_only=True):
    """A live run's usage so far, and the state of its transfers."""

    run: Amount
    usage: Usage
    unasked: bool = False  # not the answer to an order to check the run, which it may have crossed
    transfer_error: Text | None = None  # why its files are not moving. Empty: they move again. None: no news
    stuck: bool = False  # the transfer has failed for so long that this machine is to be set aside
    setup_step: Text | None = None  # such as a build that it waits for. Empty: that is over. None: no news
    app_port: Small | None = None  # its app is ready, on this port or else on none. None: no news
    was_used: bool = False  # an interactive job has had input or a request since this was last said


class Ending(StrEnum):
    """How a run ended."""

    EXITED = "exited"  # by itself, with a code or on a signal
    STOPPED = "stopped"  # on the server's order
    FAILED = "failed"  # could not be started, or its files could not be moved: see Blame
    OUT_OF_DISK = "disk"  # killed for filling the scratch disk
    OUT_OF_MEMORY = "memory"  # killed for its memory, or the machine's: the job asks for more
    LOST = "lost"  # killed by the agent's shutdown or death, or by the lease: the job runs again


class Blame(StrEnum):
    """Whose fault a failure is, as far as the agent can tell."""

    JOB = "job"  # it would fail anywhere, so it is held
    UNSURE = "unsure"  # such as a missing folder, which another machine may have
    OWNER_HERE = "owner_here"  # the machine cannot serve this job's owner, though it may serve others
    MACHINE = "machine"  # it can run no job


class Failure(Struct, kw_only=True):
    """Why a run could not start, or its files could not be moved."""

    reason: Text
    code: Small  # HTCondor's HoldReasonCode
    subcode: Small = 0  # errno, as a rule
    blame: Blame = Blame.JOB
    detail: Text = ""  # with a machine's fault, whose reason any user may read: the rest, for the job's owner
    outputs_kept: bool = False  # the program had finished, and the spool has all that it made


class Ended(Message, kw_only=True):
    """A run's result: all its processes are gone. It is sent on each connection until it is acknowledged.

    Agents' journals store it, so its name and keys, and those of Usage and Failure, must stay readable.
    """

    run: Amount
    ending: Ending
    age: Seconds = 0
    duration: Seconds | None = None  # None if it never started; otherwise this stands for Started too
    transfer_seconds: Seconds = 0  # from its program's end until its files were written
    exit_code: Small | None = None
    signal: Small | None = None
    usage: Usage = msgspec.field(default_factory=Usage)
    failure: Failure | None = None
    note: Text = ""  # why the agent ended it, if no order did
    left_behind: list[Text] = []  # new files in its scratch folder that did not come back
    landed: Text = ""  # outputs sent to its owner's folder, one on each line, named as before any remap


Report = Started | Progress | Ended


class Reports(Message, kw_only=True):
    """A batch of reports. The agent sends the next only once this one is answered by Recorded."""

    items: list[Report]
    leaving: bool = False  # the agent is shutting down, so its slots must not be handed on


class LogError(Struct, kw_only=True):
    """A user log that cannot be written, whose events wait at the access point."""

    account: Text
    path: Text
    error: Text
    events_dropped: bool = False  # more were waiting than are kept


class Health(Struct, kw_only=True):
    """The last answer of the admin's health check."""

    command: Text
    error: Text = ""  # words that follow "Its health check". Empty if it passed


class Heartbeat(Message, kw_only=True):
    """Asks the server to renew the leases, and reports what is wrong with the machine."""

    sent: float  # on the agent's own steady clock
    load: Seconds = 0
    scratch_error: Text = ""  # why no job could be given a scratch folder
    health: Health | None = None
    log_errors: list[LogError] = []


class CapabilitiesChanged(Message, kw_only=True):
    """Replaces the capabilities that Hello gave."""

    capabilities: dict[Text, Capability]


class LogWritten(Message, kw_only=True):
    """Acknowledges LogEntries: all up to the cursor is on disk."""

    cursor: tuple[Amount, Amount]


class Resolved(Message, kw_only=True):
    """A short answer to ResolveSubmit, which saves an HTTP call. If it is lost, the request comes again."""

    agent_request: Amount
    text: str


class Goodbye(Message, kw_only=True):
    """The agent has no process left, and every result was acknowledged."""


# From the server


class Welcome(Message, kw_only=True):
    """Admits the agent. Its lease runs from when it sent Hello, and it repeats Started for each live run."""

    name: str
    lease_seconds: float
    heartbeat_seconds: float
    given_up: list[int]  # those of Hello's runs that the new lease does not cover
    pool: str  # the pool's identity
    settings: MachineSettings = MachineSettings()


class Refused(Message, kw_only=True):
    """The server hangs up. Unless `revoked`, the agent keeps its jobs for their lease, and tries again."""

    reason: str
    retry: bool = False  # the cause will pass by itself. Otherwise someone has to fix it
    revoked: bool = False  # the pool that issued the token has revoked it, so the machine's jobs are to end


class Renewed(Message, kw_only=True):
    """Answers a Heartbeat. The lease runs from when that was sent."""

    sent: float
    lease_seconds: float
    heartbeat_seconds: float


class Recorded(Message, kw_only=True):
    """Acknowledges Reports: the batch is committed, so its results may leave the journal."""


class RunSpec(Struct, kw_only=True):
    """All that an agent needs to start a run. It replaces SCRATCH in the command, environment and streams."""

    id: int
    job: str
    account: str | None = None  # None: run under the uid reserved for `slot_index`
    owner: str = ""  # a reserved uid's files are cleared away before it passes to another
    slot_index: int = 1  # from 1, and held by one run of a machine at a time
    # For a prefetched run: how long it may wait for its slot before it is given back
    patience_seconds: float = 0
    executable: str = ""
    arguments: list[str] = []
    environment: dict[str, str] = {}  # the agent adds what it alone knows, such as the scratch folder
    directory: str | None = None  # None: the scratch folder. Relative paths here are relative to it
    input: str = ""
    output: str = ""
    error: str = ""
    appends: bool = False  # to what output and error hold already
    stack_bytes: int | None = None  # None: no limit
    core_bytes: int | None = None  # None: no core file. Negative: no limit
    soft_signal: int = 15
    grace_seconds: float = 0
    lease_seconds: float | None = None  # the job's own, in place of the machine's
    job_ad: str = ""
    machine_ad: str = ""
    transfer: Transfer | None = None
    container: Container | None = None
    credentials: Credentials | None = None
    environment_file: EnvironmentFile | None = None
    checkpointing: Checkpointing | None = None
    app: App | None = None
    interactive: Interactive | None = None
    terminal: OwnTerminal | None = None
    resources: Resources = Resources()
    gpus: list[str] = []  # its own, as CUDA_VISIBLE_DEVICES names them
    keeps_relative_executable: bool = False  # USER_JOB_WRAPPER is to find it
    mount_under_scratch: list[str] = []  # full paths, or paths that begin with ~ for the account's home
    # If set, run nothing, and deliver the kept outputs of an earlier run that had this status
    earlier_status: int | None = None
    # Set if the job's ad cannot be run. The agent reports it back, and runs nothing
    failure: Failure | None = None


class Orders(Message, kw_only=True):
    """What to do with runs, by id. An order about an unknown run, or one already obeyed, does nothing."""

    settings: MachineSettings | None = None  # if they have changed. They hold for the runs in `start`
    start: list[RunSpec] = []
    stop: list[int] = []  # the soft signal, the grace time, then SIGKILL
    signals: dict[int, int] = {}  # for some of those, another soft signal than their RunSpec's
    resumable: list[int] = []  # those of them that are interactive and may run again, so save their work
    kill: list[int] = []
    suspend: list[int] = []
    resume: list[int] = []
    recall: list[int] = []  # prefetched runs to give back, as STOPPED, unless they have begun
    check: list[int] = []  # to be answered with Progress if they are still running
    warnings: dict[int, str] = {}  # to show in interactive runs' terminals
    discard: list[int] = []  # stopped runs whose files need not be sent, even if their programs had ended


class LogEntry(Struct, array_like=True):
    cursor: tuple[int, int]  # event id, and position among a submit event's jobs
    account: str
    path: str
    text: str


class LogEntries(Message, kw_only=True):
    """Events for an access point to append, in cursor order. The next batch waits for LogWritten."""

    entries: list[LogEntry]


FromAgent = Hello | Reports | Heartbeat | CapabilitiesChanged | LogWritten | Resolved | InputWanted | Goodbye
FromServer = Welcome | Refused | Renewed | Recorded | Orders | LogEntries | AgentRequests | OpenStreamLink

decode_from_agent = msgspec.json.Decoder(FromAgent).decode
decode_from_server = msgspec.json.Decoder(FromServer).decode


class _AnyHello(Struct):
    """What the first message has in every version of the protocol."""

    protocol: int


def decode_hello(frame: str | bytes) -> Hello:
    """Read an agent's first message. Raises NotAllowed if it is of another version, or is no Hello."""
    try:
        version = msgspec.json.decode(frame, type=_AnyHello).protocol
    except msgspec.ValidationError:
        raise NotAllowed("it did not begin with Hello.") from None
    if version != VERSION:
        raise NotAllowed(
            f"it speaks protocol {version}, and the server {VERSION}. "
            "Install the server's version of Caraway on it, and restart its agent."
        )
    return msgspec.json.decode(frame, type=Hello)


def encode(message: Message) -> str:
    return msgspec.json.encode(message).decode()
