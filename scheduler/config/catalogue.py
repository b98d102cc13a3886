"""Every knob that Caraway reads: its default, what kind of value it takes, and what it does.

Groups, concurrency limits and site rules have tables of their own. Their knobs are in `translation`.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import StrEnum

from caraway.language.submit.commands import table


class Kind(StrEnum):
    NUMBER = "number"  # zero or more; a constant expression such as 20 * 60 will do
    POSITIVE = "number above zero"
    FLAG = "true or false"
    TEXT = "text"
    EXPRESSION = "expression"


class Section(StrEnum):
    NEGOTIATION = "Negotiation"
    MACHINES = "Machines"  # the knobs that a machine tag may set
    JOBS = "Jobs"
    POOL = "Pool"


@dataclass(frozen=True)
class Knob:
    name: str
    default: str
    kind: Kind
    help: str
    section: Section


NUMBER, POSITIVE, FLAG, TEXT, EXPRESSION = Kind


def _for_submit(name: str, kind: Kind, help: str) -> tuple[str, str, Kind, str]:
    """A knob whose default is kept in the submit language, which also runs where there is no pool."""
    return name, table.KNOBS[name], kind, help


# fmt: off
_SECTIONS: dict[Section, list[tuple[str, str, Kind, str]]] = {
    Section.NEGOTIATION: [
        ("NEGOTIATOR_INTERVAL", "5", POSITIVE,
         "Seconds between cycles when nothing has changed. A change starts a cycle at once."),
        ("PRIORITY_HALFLIFE", "86400", POSITIVE, "Seconds in which past usage loses half of its weight."),
        ("DEFAULT_PRIO_FACTOR", "1000", POSITIVE,
         "Priority factor of a user with none of their own or their group's. Twice the factor, half "
         "the share."),
        ("NICE_USER_PRIO_FACTOR", "1e10", POSITIVE, "Priority factor of jobs submitted with nice_user."),
        ("GROUP_ACCEPT_SURPLUS", "false", FLAG,
         "Whether a group that does not say otherwise may use quota that others leave unused."),
        ("GROUP_AUTOREGROUP", "false", FLAG,
         "Whether the users of a group that does not say otherwise compete again for slots left over."),
        ("GROUP_SORT_EXPR", "", EXPRESSION,
         "Groups are served in rising order of this. Empty: least usage for their quota first."),
        ("NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION", "true", FLAG,
         "If false, static quotas that sum past their parent's shrink in proportion."),
        ("CONCURRENCY_LIMIT_DEFAULT", "2308032", NUMBER,
         "The size of a concurrency limit that is not listed."),
        ("NEGOTIATOR_PRE_JOB_RANK",
         "(10000000 * My.Rank) + (1000000 * (RemoteOwner =?= UNDEFINED)) - (100000 * Cpus) - Memory",
         EXPRESSION,
         "Orders the slots that fit a job, highest first, ahead of the job's own rank."),
        ("NEGOTIATOR_POST_JOB_RANK", "(RemoteOwner =?= UNDEFINED) * (1000 - SlotID)", EXPRESSION,
         "Breaks ties between slots that the job's own rank leaves equal."),
        ("NEGOTIATOR_CONSIDER_PREEMPTION", "true", FLAG,
         "If false, no job is evicted for another, whatever RANK and PREEMPTION_REQUIREMENTS say."),
        ("PREEMPTION_REQUIREMENTS", "false", EXPRESSION,
         "When a user with a better priority may evict a job, such as RemoteUserPrio > 2 * "
         "SubmitterUserPrio."),
        ("PREEMPTION_RANK",
         "(RemoteUserPrio * 1000000) - ifThenElse(isUndefined(TotalJobRuntime), 0, TotalJobRuntime)",
         EXPRESSION,
         "Of the jobs that may be evicted, the highest goes first."),
        ("RESERVATION_DELAY", "600", NUMBER,
         "Seconds for which later jobs may pass a wide job before a machine is reserved for it."),
        ("INTERACTIVE_ROOM_JOBS_PER_OWNER", "1", POSITIVE,
         "Jobs that one user may have in the room kept for interactive jobs. More wait as ordinary jobs do."),
    ],
    Section.MACHINES: [
        ("NUM_CPUS", "$(DETECTED_CPUS)", POSITIVE, "CPUs that a machine offers, whatever it really has."),
        ("MEMORY", "$(DETECTED_MEMORY)", POSITIVE, "Megabytes of memory that a machine offers."),
        ("RESERVED_MEMORY", "0", NUMBER, "Megabytes kept back for other programs, if over the agent's 5%."),
        ("HOLD_IF_MEMORY_EXCEEDED", "false", FLAG,
         "Whether the memory that a job was given is a hard limit, at which it is held. Otherwise it may use "
         "spare memory, and asks for more when there is none."),
        ("DISK", "$(DETECTED_DISK)", POSITIVE, "Kilobytes of scratch space that a machine offers."),
        ("RESERVED_DISK", "0", NUMBER, "Megabytes of that space kept back."),
        ("DETECT_GPUS", "true", FLAG, "Whether the GPUs that an agent finds are offered."),
        ("NUM_SLOTS", "", NUMBER,
         "Splits a machine into this many equal static slots, if it has no slot types."),
        ("INTERACTIVE_ROOM", "", TEXT,
         "What a machine keeps for interactive jobs, such as 10% or cpus=2, memory=8G, gpus=1."),
        ("START", "true", EXPRESSION,
         "The jobs that a machine accepts, such as TARGET.Project =?= \"tides\"."),
        ("RANK", "0", EXPRESSION, "The jobs that a machine prefers. A higher one evicts a lower one."),
        ("MAXJOBRETIREMENTTIME", "0", EXPRESSION,
         "Seconds from its start for which a job is safe from eviction."),
        ("MachineMaxVacateTime", "600", NUMBER, "The most seconds between a job's soft signal and SIGKILL."),
        ("ASSIGN_CPU_AFFINITY", "false", EXPRESSION,
         "Whether a job is pinned to as many cores as it was given. It may read the job's attributes."),
        ("MAX_PROCESSES_PER_JOB", "", NUMBER,
         "Processes and threads that one job may have at once. Empty: up to 2,048 for each of its cores."),
        ("SLOT_WEIGHT", "Cpus", EXPRESSION, "What a slot costs in usage, shares and quotas."),
        ("ENABLE_URL_TRANSFERS", "true", FLAG, "Whether a machine transfers files by URL."),
        ("FILETRANSFER_PLUGINS", "", TEXT, "Full paths of programs that transfer files by URL."),
        ("MAX_FILE_TRANSFER_PLUGIN_LIFETIME", "72000", POSITIVE,
         "Seconds after which a transfer plugin is killed."),
        ("STARTD_ATTRS", "", TEXT, "Names of other settings that become attributes of a machine's slots."),
        ("MOUNT_UNDER_SCRATCH", "", TEXT,
         "Folders of which each job has its own, in its scratch folder, such as /tmp,/var/tmp."),
        ("MOUNT_PRIVATE_DEV_SHM", "false", FLAG,
         "Whether every job has its own /dev/shm. One under a slot's uid always has."),
        ("SINGULARITY_BIND_EXPR", "", TEXT,
         "The machine's folders that every container sees, such as /data, /cvmfs, /opt/ref:/ref:ro."),
        ("SOFTWARE_CACHE_SIZE", "", TEXT,
         "MB for cached images and environments. Unset, a quarter of the room on the cache's disk."),
        ("USER_JOB_WRAPPER", "", TEXT, "The full path of a program that is given each job's command to run."),
        ("STARTER_HIDE_GPU_DEVICES", "true", FLAG, "Whether a job can open only the GPUs that it was given."),
        ("HEALTH_CHECK", "", TEXT, "A shell command. While it fails, the machine takes no jobs."),
        ("HEALTH_CHECK_INTERVAL", "60", POSITIVE, "Seconds between health checks."),
        ("HEALTH_CHECK_TIMEOUT", "30", POSITIVE, "Seconds after which a health check has failed."),
    ],
    Section.JOBS: [
        _for_submit("JOB_DEFAULT_REQUESTCPUS", EXPRESSION, "request_cpus of a job that gives none."),
        _for_submit("JOB_DEFAULT_REQUESTMEMORY", EXPRESSION,
                    "request_memory of a job that gives none, in megabytes."),
        _for_submit("JOB_DEFAULT_REQUESTDISK", EXPRESSION,
                    "request_disk of a job that gives none, in kilobytes."),
        _for_submit("APPEND_REQUIREMENTS", EXPRESSION,
                    "A clause that is added to every new job's requirements."),
        _for_submit("DEFAULT_JOB_MAX_RETRIES", NUMBER,
                    "max_retries of a job that gives only retry_until or success_exit_code."),
        _for_submit("JOB_DEFAULT_LEASE_DURATION", POSITIVE,
                    "job_lease_duration of a job that gives none: seconds for which it keeps running on a "
                    "machine that is out of touch with the server."),
        ("ENABLE_SSH_TO_JOB", "true", FLAG,
         "Whether an owner may open a terminal in a running job, on its page or with condor_ssh_to_job."),
        ("ENABLE_JOB_BROWSING", "true", FLAG,
         "Whether an owner may see the processes of a running job, and the files in its folder."),
        ("ENABLE_PORT_FORWARDING", "true", FLAG,
         "Whether an owner may reach the ports of a running job with caraway forward."),
        ("ENABLE_INTERACTIVE_APPS", "true", FLAG,
         "Whether users may start and open apps, such as JupyterLab."),
        ("MAX_JOBS_PER_OWNER", "2000000", POSITIVE, "Unfinished jobs that one user may have."),
        ("SHADOW_CHECKPROXY_INTERVAL", "10", POSITIVE,
         "Seconds between checks of whether a running job's proxy or token has changed."),
        ("INTERACTIVE_DEFAULT_TIME", "8 * $(HOUR)", POSITIVE,
         "Seconds for which an interactive job runs if it asks for no time."),
        ("INTERACTIVE_MAX_TIME", "24 * $(HOUR)", POSITIVE,
         "The most seconds that an interactive job may ask for, or be extended to."),
        ("INTERACTIVE_IDLE_TIME", "", NUMBER,
         "Seconds with no input, request or computing after which an interactive job ends. Empty: never."),
        ("INTERACTIVE_BUSY_CPUS", "0.1", NUMBER,
         "An interactive job that keeps so many cores busy is neither idle nor abandoned. 0: none count."),
        ("INTERACTIVE_WARNING_TIME", "600", POSITIVE,
         "Seconds of warning before either limit, but at most half of the limit."),
        ("INTERACTIVE_ABANDON_TIME", "600", POSITIVE,
         "Seconds with no terminal attached after which the job of caraway shell or condor_submit -i ends."),
        ("PERIODIC_EXPR_INTERVAL", "2", POSITIVE, "Seconds between sweeps of periodic policy."),
    ],
    Section.POOL: [
        ("MAX_UPLOAD_MB", "10240", POSITIVE, "Megabytes of input files that one submission may upload."),
        ("MAX_SPOOL_MB_PER_OWNER", "102400", POSITIVE,
         "Megabytes of uploads and outputs that one user may have in the spool."),
        ("HISTORY_RETENTION_DAYS", "", NUMBER,
         "Days after a submission's end for which its jobs stay in history. Empty: for ever."),
        ("COPIED_ENVIRONMENT_RETENTION_DAYS", "30", NUMBER,
         "Days after a submission's end for which the variables that getenv or caraway run copied are kept."),
        ("SPOOL_RETENTION_DAYS", "", NUMBER,
         "Days after a submission's end for which its spooled files are kept. Empty: until deleted."),
        ("RESERVED_SPOOL_MB", "100", NUMBER, "Megabytes of the spool's disk that files may not fill."),
        ("GRID_ALLOWED_HOSTS", "", TEXT,
         "Hosts, each perhaps with a :port, that EC2 jobs may name besides AWS's own endpoints."),
        ("GRIDMANAGER_JOB_PROBE_INTERVAL", "10", POSITIVE, "Most seconds between two polls of a grid job."),
        ("EMAIL_DOMAIN", "", TEXT, "What follows the @ in the address of a user whose account has none."),
        ("WEBHOOK_ALLOWED_HOSTS", "", TEXT,
         "Hosts that users' webhooks may call, such as chat.example.org, *.example.org, ci.lab:8080."),
        ("UID_DOMAIN", "caraway", TEXT, "What follows the @ in a user's full name."),
    ],
}

# Families of machine knobs. In the names, <N> is a number and <NAME> any name.
_FAMILIES: list[tuple[str, Kind, str]] = [
    ("NUM_SLOTS_TYPE_<N>", NUMBER, "How many slots of this type a machine has."),
    ("SLOT_TYPE_<N>", TEXT, "What each slot of this type gets, such as 25% or cpus=2, memory=4096, gpus=1."),
    ("SLOT_TYPE_<N>_PARTITIONABLE", FLAG,
     "Whether jobs share a slot of this type. True by default for type 1."),
    ("SLOT_TYPE_<N>_<NAME>", TEXT, "START, RANK or another attribute, for the slots of this type alone."),
    ("SLOT<N>_<NAME>", TEXT, "START, RANK or another attribute, for the slot of this number alone."),
    ("MACHINE_RESOURCE_<NAME>", TEXT, "A custom resource: how many there are, or a list of named devices."),
]
# fmt: on

KNOBS = {row[0].upper(): Knob(*row, section) for section, rows in _SECTIONS.items() for row in rows}
FAMILIES = [Knob(name, "", kind, help, Section.MACHINES) for name, kind, help in _FAMILIES]
DEFAULTS = {name: knob.default for name, knob in KNOBS.items()}

_PATTERNS = [
    (
        re.compile(knob.name.replace("<N>", r"[1-9]\d{0,3}").replace("<NAME>", r"(?!INVENTORY_|NAMES$)\w+")),
        knob,
    )
    for knob in FAMILIES
]


def describe(name: str) -> Knob | None:
    """The catalogue's entry for a name in any letter case, or its family's."""
    name = name.upper()
    return KNOBS.get(name) or next((knob for pattern, knob in _PATTERNS if pattern.fullmatch(name)), None)
