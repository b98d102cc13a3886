"""The tables of condor_q and condor_history that have one row for each job."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from caraway.cli import job_status
from caraway.cli.output import as_number, format_duration, format_time, one_line
from caraway.cli.value_text import format_value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from caraway.cli.output_flags import Fetch

    Job = dict[str, Any]

STATE_LETTERS = {
    job_status.IDLE: "I",
    job_status.RUNNING: "R",
    job_status.REMOVED: "X",
    job_status.COMPLETED: "C",
    job_status.HELD: "H",
    job_status.TRANSFERRING_OUTPUT: ">",
    job_status.SUSPENDED: "S",
}
UNIVERSES = {5: "Vanilla", 7: "Scheduler", 9: "Grid", 12: "Local"}
_RUN_TIME = "JobStatus RemoteWallClockTime JobCurrentStartDate ServerTime"
_COMMAND = "Cmd Args Arguments JobDescription"


class View:
    """One table: its heading, the attributes to fetch, and a function that formats a job's row."""

    def __init__(self, heading: str, columns: str, line: Callable[[Job], str]) -> None:
        self.heading = heading
        self.columns = columns.split()
        self._line = line

    def jobs(self, fetch: Fetch) -> Iterator[Job]:
        names = ["id", *self.columns]
        return (dict(zip(names, row, strict=True)) for row in fetch(self.columns, False))

    def lines(self, jobs: Iterable[Job]) -> Iterator[str]:
        return map(one_line, map(self._line, jobs))


def id_and_owner(job: Job, width: int = 14) -> str:
    cluster, proc = job["id"].split(".")
    return f"{cluster:>4}.{proc:<3} {format_value(job['Owner']):{width}}"


def current_run(job: Job) -> float:
    """The seconds that the job's current run has lasted, or 0 if it has none."""
    if job["JobStatus"] not in job_status.ON_A_MACHINE or not as_number(job["JobCurrentStartDate"]):
        return 0
    return (as_number(job["ServerTime"]) or time.time()) - as_number(job["JobCurrentStartDate"])


def run_time(job: Job) -> float:
    """The seconds of all the job's runs, including the current one."""
    return as_number(job["RemoteWallClockTime"]) + current_run(job)


def cpu_time(job: Job) -> float:
    return as_number(job["RemoteUserCpu"])


def command(job: Job) -> str:
    if job["JobDescription"]:
        return f"({format_value(job['JobDescription'])})"
    program = format_value(job["Cmd"] or "").rpartition("/")[2]
    return f"{program} {format_value(job['Arguments'] or job['Args'] or '')}".rstrip()


def _leading_cells(job: Job, seconds_of: Callable[[Job], float], width: int = 14) -> str:
    return f"{id_and_owner(job, width)} {format_time(job['QDate'])} {format_duration(seconds_of(job))}"


def jobs_view(title: str, seconds_of: Callable[[Job], float], nodes: bool) -> View:
    """The table of `condor_q -nobatch`. With `nodes`, the owner's column has room for a node's name."""
    owner, width = ("OWNER/NODENAME", 17) if nodes else ("OWNER", 14)

    columns = f"Owner QDate JobPrio MemoryUsage ImageSize RemoteUserCpu {_RUN_TIME} {_COMMAND}"
    if nodes:
        columns += " DAGManJobId DAGNodeName"

    def line(job: Job) -> str:
        megabytes = as_number(job["MemoryUsage"]) or as_number(job["ImageSize"]) / 1024
        state = STATE_LETTERS.get(job["JobStatus"], "?")
        priority = format_value(job["JobPrio"] or 0)
        return (
            f"{_leading_cells(job, seconds_of, width)} {state:2} {priority:3} {megabytes:4.1f} {command(job)}"
        )

    return View(
        f" ID      {owner:{width}}   SUBMITTED     {title} ST PRI SIZE CMD",
        columns,
        line,
    )


def running_view(title: str, seconds_of: Callable[[Job], float]) -> View:
    return View(
        f" ID      OWNER            SUBMITTED     {title} HOST(S)",
        f"Owner QDate RemoteHost RemoteUserCpu {_RUN_TIME}",
        lambda job: (
            f"{_leading_cells(job, seconds_of)} {format_value(job['RemoteHost'] or '[????????????????]')}"
        ),
    )


def _hold_codes(job: Job) -> str:
    subcode = f"/{format_value(job['HoldReasonSubCode'])}" if job["HoldReasonSubCode"] else ""
    return f"{format_value(job['HoldReasonCode']):>4}{subcode:4}"


def _held_line(job: Job) -> str:
    since = format_time(job["EnteredCurrentStatus"])
    return f"{id_and_owner(job)} {since} {_hold_codes(job)} {format_value(job['HoldReason'])}"


def hold_code_lines(held: Iterable[Job]) -> Iterator[str]:
    """One row for each owner and kind of hold, with its first job."""
    first_jobs: dict[str, Job] = {}
    counts = Counter[str]()
    for job in held:
        kind = f"{format_value(job['Owner']):14} {_hold_codes(job)}"
        first_jobs.setdefault(kind, job)
        counts[kind] += 1
    yield "OWNER          CODE/SUB    COUNT  OLDEST_JOB_ID HELD_SINCE  HOLD_REASON"
    for kind, job in first_jobs.items():
        since = format_time(job["EnteredCurrentStatus"])
        yield one_line(f"{kind} {counts[kind]:9} {job['id']:13} {since} {format_value(job['HoldReason'])}")


def _idle_line(job: Job) -> str:
    cpus, memory, starts = (
        format_value(job[name]) for name in ("RequestCpus", "RequestMemory", "NumJobStarts")
    )
    universe = UNIVERSES.get(job["JobUniverse"], "Unknown")
    last_host = format_value(job["LastRemoteHost"])
    return f"{id_and_owner(job)} {universe:9} {cpus:>4} {memory:>6} {starts:>6} {last_host}"


def _history_line(job: Job) -> str:
    times = f"{format_time(job['QDate'])} {format_duration(job['RemoteWallClockTime'])}"
    if_no_date = "unknown" if job["JobStatus"] == job_status.UNKNOWN else ""
    completed = format_time(job["CompletionDate"], unknown=if_no_date)
    ended = f"{STATE_LETTERS.get(job['JobStatus'], '?'):2} {completed}"
    return f"{job['id']:12} {format_value(job['Owner']):14} {times} {ended} {command(job)}"


HELD = View(
    " ID      OWNER          HELD_SINCE  CODE/SUB HOLD_REASON",
    "Owner EnteredCurrentStatus HoldReasonCode HoldReasonSubCode HoldReason",
    _held_line,
)
IDLE = View(
    " ID      OWNER          UNIVERSE  CPUS MEMORY STARTS LAST_HOST",
    "Owner JobUniverse RequestCpus RequestMemory NumJobStarts LastRemoteHost",
    _idle_line,
)
HISTORY = View(
    " ID          OWNER            SUBMITTED   RUN_TIME   ST   COMPLETED CMD",
    f"Owner QDate RemoteWallClockTime JobStatus CompletionDate {_COMMAND}",
    _history_line,
)
