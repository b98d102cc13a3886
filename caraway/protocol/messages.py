"""Joining, reports and orders, and how a frame is read and written."""

from __future__ import annotations

from enum import StrEnum

import msgspec
from msgspec import Struct

from caraway.errors import NotAllowed
from caraway.protocol.agent_requests import AgentRequests
from caraway.protocol.basics import Amount, Message, Seconds, Small, Text
from caraway.protocol.files import Transfer

VERSION = 2
"""An agent and its server must have the same. Raise it with any change to what either sends or expects.

No field or branch serves a peer of another version. Only `protocol` in the first message, and Refused, are
the same in every version, so that such a peer can be told why it is refused.
"""
PATH = "/agent"
POOL_HEADER = "Caraway-Pool"
"""An agent's HTTP call names its pool in it. Only a server that knows the token repeats it in the answer."""

# From the agent


class Hardware(Struct, kw_only=True):
    cpus: Small
    memory_mb: Amount
    disk_kb: Amount
    arch: Text  # as HTCondor spells it: X86_64, aarch64
    system: dict[Text, bool | Small | Text] = {}  # such as OpSysAndVer, Microarch and has_avx2
    gpus: list[Text] = []  # device ids, as CUDA_VISIBLE_DEVICES takes them
    gpu_properties: dict[Text, float | Text] = {}  # such as Capability: what holds for all of them
    allowed_gpus: list[Text] | None = None  # numbers and UUIDs, if the agent has its own CUDA_VISIBLE_DEVICES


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
    """Sent only once every process left by an earlier life of this agent is gone.

    No field has a default, so whatever stands in for an agent has to say all that a real one does.
    """

    protocol: int
    version: Text
    instance: Text  # made once for the agent's folder: tells a restart from a second agent on one token
    hardware: Hardware
    accounts: Accounts
    runs: list[Amount]  # all that it still runs, or holds an unacknowledged result of
    log_cursor: tuple[Amount, Amount]  # of the last user log entry on disk
    new_life: bool  # not welcomed since it started, so it cannot tell which other runs have begun
    pool: Text  # the one that its runs and its cursor belong to. Empty: its folder has no record of one
    newest_run: Amount  # the highest id that it remembers: a database that never gave it has gone back
    # The runs whose programs ended by themselves, which the server may have given up meanwhile
    results: list[Ended]
    sending: list[Started]  # those that have yet to send their files


class Usage(Struct, kw_only=True):
    """Totals of a run's whole process tree so far."""

    user_cpu: Seconds = 0
    system_cpu: Seconds = 0
    peak_memory_kb: Amount = 0


class Started(Message, kw_only=True):
    """Reports give ages, in seconds before sending, since the server keeps the time."""

    run: Amount
    age: Seconds = 0


class Progress(Message, kw_only=True):
    run: Amount
    usage: Usage
    unasked: bool = False  # so it may have been on its way since before an order to check the run
    transfer_error: Text | None = None  # why its files are not moving. Empty: they move again. None: no news
    stuck: bool = False  # and this machine has been failing to move them for too long


class Ending(StrEnum):
    EXITED = "exited"  # by itself, with a code or on a signal
    STOPPED = "stopped"  # on the server's order
    FAILED = "failed"  # could not be started, or its files could not be moved: see Blame
    LOST = "lost"  # killed by the agent's shutdown or death, or by the lease: the job runs again


class Blame(StrEnum):
    JOB = "job"  # it would fail anywhere, so it is held
    UNSURE = "unsure"  # such as a missing folder, which another machine may have
    OWNER_HERE = "owner_here"  # the machine cannot serve this job's owner, though it may serve others
    MACHINE = "machine"  # it can run no job


class Failure(Struct, kw_only=True):
    reason: Text
    code: Small  # HTCondor's HoldReasonCode
    subcode: Small = 0  # errno, as a rule
    blame: Blame = Blame.JOB
    outputs_kept: bool = False  # the program had finished, and the spool has all that it made


class Ended(Message, kw_only=True):
    """Every process of the run is gone. Journalled, and sent on each connection, until acknowledged."""

    run: Amount
    ending: Ending
    age: Seconds = 0
    duration: Seconds | None = None  # None if it never started; otherwise this stands for Started too
    transfer_seconds: Seconds = 0  # from its program's end until its files had landed
    exit_code: Small | None = None
    signal: Small | None = None
    usage: Usage = msgspec.field(default_factory=Usage)
    failure: Failure | None = None
    note: Text = ""  # why it was LOST
    left_behind: list[Text] = []  # new files in its scratch folder that did not come back


Report = Started | Progress | Ended


class Reports(Message, kw_only=True):
    """One batch is in flight at a time: what happens until its Recorded arrives makes up the next."""

    items: list[Report]
    leaving: bool = False  # the agent is shutting down, so its slots must not be handed on


class LogTrouble(Struct, kw_only=True):
    """A user log that cannot be written, whose events wait at the access point."""

    account: Text
    path: Text
    error: Text
    events_dropped: bool = False  # more were waiting than are kept


class Heartbeat(Message, kw_only=True):
    sent: float  # on the agent's own steady clock
    load: Seconds = 0
    scratch_error: Text = ""  # why no job could be given a scratch folder
    log_troubles: list[LogTrouble] = []


class LogWritten(Message, kw_only=True):
    cursor: tuple[Amount, Amount]


class Resolved(Message, kw_only=True):
    """A short answer to a ResolveSubmit, which saves a request. If it is lost, the agent request comes again."""

    agent_request: Amount
    text: str


class Goodbye(Message, kw_only=True):
    """The agent has no process left, and every result was acknowledged."""


# From the server


class Welcome(Message, kw_only=True):
    """The lease runs from when Hello was sent. Started is to be repeated for each live run."""

    name: str
    lease_seconds: float
    heartbeat_seconds: float
    given_up: list[int]  # those of Hello's runs that the new lease does not cover
    pool: str  # its identity


class Refused(Message, kw_only=True):
    """Unless `revoked`, the agent keeps its jobs until the lease ends, and goes on dialling."""

    reason: str
    retry: bool = False  # it will pass by itself. Otherwise someone has to fix it
    revoked: bool = False  # the pool that issued the token has revoked it, so the machine's jobs are to end


class Renewed(Message, kw_only=True):
    """The lease now runs from when that Heartbeat was sent."""

    sent: float
    lease_seconds: float
    heartbeat_seconds: float


class Recorded(Message, kw_only=True):
    """The batch is committed: its results may leave the journal."""


class RunSpec(Struct, kw_only=True):
    """The agent replaces SCRATCH in its command, environment and streams."""

    id: int
    job: str
    account: str | None = None  # None: run under the uid reserved for `slot_index`
    owner: str = ""  # a reserved uid's files are cleared away before it passes to another
    slot_index: int = 1  # from 1, and held by one run of a machine at a time
    patience_seconds: float = 0  # if any: wait so long in line for the seat, then report it as STOPPED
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
    disk_kb: int = 0  # of scratch space, as promised to it
    earlier_status: int | None = None  # run nothing: deliver the outputs of a run that ended so
    failure: Failure | None = None  # the job's ad makes no sense here: to be reported back, with nothing run


class Orders(Message, kw_only=True):
    """An order about a run that the agent does not know, or one that it has already obeyed, does nothing."""

    start: list[RunSpec] = []
    stop: list[int] = []  # the soft signal, the grace time, then SIGKILL
    signals: dict[int, int] = {}  # for some of those, another soft signal than their RunSpec's
    kill: list[int] = []
    suspend: list[int] = []
    resume: list[int] = []
    recall: list[int] = []  # to be reported as STOPPED if they are still in line
    check: list[int] = []  # to be answered with Progress if they are still running
    discard: list[int] = []  # stopped runs whose files need not be sent, even if their programs had ended


class LogEntry(Struct, array_like=True):
    cursor: tuple[int, int]  # event id, and place within a submit event's jobs
    account: str
    path: str
    text: str


class LogEntries(Message, kw_only=True):
    """For an access point, in cursor order. One batch is in flight, until its LogWritten."""

    entries: list[LogEntry]


FromAgent = Hello | Reports | Heartbeat | LogWritten | Resolved | Goodbye
FromServer = Welcome | Refused | Renewed | Recorded | Orders | LogEntries | AgentRequests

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
