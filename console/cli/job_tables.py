"""Tables with one row for each job. Each view is a heading, the columns to fetch, and a row's text."""

from __future__ import annotations

import time
from collections.abc import Callable

from console.cli.ad_text import shown
from console.cli.output import duration, moment, number, one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Job = dict[str, Any]

STATE_LETTERS = {1: "I", 2: "R", 3: "X", 4: "C", 5: "H", 6: ">", 7: "S"}
UNIVERSES = {5: "Vanilla", 7: "Scheduler", 9: "Grid", 12: "Local"}
_RUN_TIME = "JobStatus RemoteWallClockTime JobCurrentStartDate ServerTime"
_COMMAND = "Cmd Args Arguments JobDescription"


class View:
    def __init__(self, heading: str, columns: str, line: Callable[[Job], str]) -> None:
        self.heading, self.columns, self._line = heading, columns.split(), line

    def line(self, row: list[Any]) -> str:
        return one_line(self._line(dict(zip(["id", *self.columns], row, strict=False))))


def id_and_owner(job: Job) -> str:
    cluster, proc = job["id"].split(".")
    return f"{cluster:>4}.{proc:<3} {shown(job['Owner']):14}"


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


def _timed(job: Job, clock: Callable[[Job], float]) -> str:
    return f"{id_and_owner(job)} {moment(job['QDate'])} {duration(clock(job))}"


def jobs_view(title: str = "RUN_TIME", clock: Callable[[Job], float] = run_time) -> View:
    def line(job: Job) -> str:
        megabytes = number(job["MemoryUsage"]) or number(job["ImageSize"]) / 1024
        state, priority = STATE_LETTERS.get(job["JobStatus"], "?"), shown(job["JobPrio"] or 0)
        return f"{_timed(job, clock)} {state:2} {priority:3} {megabytes:4.1f} {command(job)}"

    heading = f" ID      OWNER            SUBMITTED     {title} ST PRI SIZE CMD"
    return View(
        heading, f"Owner QDate JobPrio MemoryUsage ImageSize RemoteUserCpu {_RUN_TIME} {_COMMAND}", line
    )


def running_view(title: str = "RUN_TIME", clock: Callable[[Job], float] = run_time) -> View:
    return View(
        f" ID      OWNER            SUBMITTED     {title} HOST(S)",
        f"Owner QDate RemoteHost RemoteUserCpu {_RUN_TIME}",
        lambda job: f"{_timed(job, clock)} {shown(job['RemoteHost'] or '[????????????????]')}",
    )


def _held_line(job: Job) -> str:
    subcode = f"/{shown(job['HoldReasonSubCode'])}" if job["HoldReasonSubCode"] else ""
    codes = f"{shown(job['HoldReasonCode']):>4}{subcode:4}"
    return f"{id_and_owner(job)} {moment(job['EnteredCurrentStatus'])} {codes} {shown(job['HoldReason'])}"


def _idle_line(job: Job) -> str:
    cpus, memory, starts = (shown(job[name]) for name in ("RequestCpus", "RequestMemory", "NumJobStarts"))
    universe = UNIVERSES.get(job["JobUniverse"], "Unknown")
    return (
        f"{id_and_owner(job)} {universe:9} {cpus:>4} {memory:>6} {starts:>6} {shown(job['LastRemoteHost'])}"
    )


def _history_line(job: Job) -> str:
    times = f"{moment(job['QDate'])} {duration(job['RemoteWallClockTime'])}"
    ended = f"{STATE_LETTERS.get(job['JobStatus'], '?'):2} {moment(job['CompletionDate'])}"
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
