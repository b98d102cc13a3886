"""Tables with one row for each job. Each view is a heading, the columns to fetch, and a row's text."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from caraway.cli.output import duration, moment, number, one_line
from caraway.cli.value_text import shown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from caraway.cli.output_flags import Fetch

    Job = dict[str, Any]

STATE_LETTERS = {1: "I", 2: "R", 3: "X", 4: "C", 5: "H", 6: ">", 7: "S"}
UNKNOWN_ENDING = 10  # the JobStatus of a mirrored job that HTCondor's history has lost
UNIVERSES = {5: "Vanilla", 7: "Scheduler", 9: "Grid", 12: "Local"}
_RUN_TIME = "JobStatus RemoteWallClockTime JobCurrentStartDate ServerTime"
_COMMAND = "Cmd Args Arguments JobDescription"


class View:
    def __init__(self, heading: str, columns: str, line: Callable[[Job], str]) -> None:
        self.heading, self.columns, self._line = heading, columns.split(), line

    def jobs(self, fetch: Fetch) -> Iterator[Job]:
        names = ["id", *self.columns]
        return (dict(zip(names, row, strict=True)) for row in fetch(self.columns, False))

    def lines(self, jobs: Iterable[Job]) -> Iterator[str]:
        return map(one_line, map(self._line, jobs))


def id_and_owner(job: Job, width: int = 14) -> str:
    cluster, proc = job["id"].split(".")
    return f"{cluster:>4}.{proc:<3} {shown(job['Owner']):{width}}"


def current_run(job: Job) -> float:
    if job["JobStatus"] not in (2, 6, 7) or not number(job["JobCurrentStartDate"]):
        return 0
    return (number(job["ServerTime"]) or time.time()) - number(job["JobCurrentStartDate"])


def run_time(job: Job) -> float:
    return number(job["RemoteWallClockTime"]) + current_run(job)


def cpu_time(job: Job) -> float:
    return number(job["RemoteUserCpu"])


def command(job: Job) -> str:
    if job["JobDescription"]:
        return f"({shown(job['JobDescription'])})"
    program = shown(job["Cmd"] or "").rpartition("/")[2]
    return f"{program} {shown(job['Arguments'] or job['Args'] or '')}".rstrip()


def _timed(job: Job, clock: Callable[[Job], float], width: int = 14) -> str:
    return f"{id_and_owner(job, width)} {moment(job['QDate'])} {duration(clock(job))}"


def jobs_view(title: str, clock: Callable[[Job], float], nodes: bool) -> View:
    """With `nodes`, there is room for a DAG node's name in the owner's column."""
    owner, width = ("OWNER/NODENAME", 17) if nodes else ("OWNER", 14)

    def line(job: Job) -> str:
        megabytes = number(job["MemoryUsage"]) or number(job["ImageSize"]) / 1024
        state, priority = STATE_LETTERS.get(job["JobStatus"], "?"), shown(job["JobPrio"] or 0)
        return f"{_timed(job, clock, width)} {state:2} {priority:3} {megabytes:4.1f} {command(job)}"

    return View(
        f" ID      {owner:{width}}   SUBMITTED     {title} ST PRI SIZE CMD",
        f"Owner QDate JobPrio MemoryUsage ImageSize RemoteUserCpu {_RUN_TIME} {_COMMAND}"
        + " DAGManJobId DAGNodeName" * nodes,
        line,
    )


def running_view(title: str, clock: Callable[[Job], float]) -> View:
    return View(
        f" ID      OWNER            SUBMITTED     {title} HOST(S)",
        f"Owner QDate RemoteHost RemoteUserCpu {_RUN_TIME}",
        lambda job: f"{_timed(job, clock)} {shown(job['RemoteHost'] or '[????????????????]')}",
    )


def _hold_codes(job: Job) -> str:
    subcode = f"/{shown(job['HoldReasonSubCode'])}" if job["HoldReasonSubCode"] else ""
    return f"{shown(job['HoldReasonCode']):>4}{subcode:4}"


def _held_line(job: Job) -> str:
    since = moment(job["EnteredCurrentStatus"])
    return f"{id_and_owner(job)} {since} {_hold_codes(job)} {shown(job['HoldReason'])}"


def hold_code_lines(held: Iterable[Job]) -> Iterator[str]:
    """One row for each owner and kind of hold, with its first job."""
    firsts, counts = dict[str, "Job"](), Counter[str]()
    for job in held:
        kind = f"{shown(job['Owner']):14} {_hold_codes(job)}"
        firsts.setdefault(kind, job)
        counts[kind] += 1
    yield "OWNER          CODE/SUB    COUNT  OLDEST_JOB_ID HELD_SINCE  HOLD_REASON"
    for kind, job in firsts.items():
        since = moment(job["EnteredCurrentStatus"])
        yield one_line(f"{kind} {counts[kind]:9} {job['id']:13} {since} {shown(job['HoldReason'])}")


def _idle_line(job: Job) -> str:
    cpus, memory, starts = (shown(job[name]) for name in ("RequestCpus", "RequestMemory", "NumJobStarts"))
    universe = UNIVERSES.get(job["JobUniverse"], "Unknown")
    return (
        f"{id_and_owner(job)} {universe:9} {cpus:>4} {memory:>6} {starts:>6} {shown(job['LastRemoteHost'])}"
    )


def _history_line(job: Job) -> str:
    times = f"{moment(job['QDate'])} {duration(job['RemoteWallClockTime'])}"
    completed = moment(job["CompletionDate"], unknown="unknown" if job["JobStatus"] == UNKNOWN_ENDING else "")
    ended = f"{STATE_LETTERS.get(job['JobStatus'], '?'):2} {completed}"
    return f"{job['id']:12} {shown(job['Owner']):14} {times} {ended} {command(job)}"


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
