"""condor_q"""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping

from console.cli import batches, job_tables, listing
from console.cli.client import Client
from console.cli.flags import Arguments, Flag, parse
from console.cli.output import say
from console.cli.selection import CONSTRAINT, WHERE, Selection, client_for, limit_of, select

TYPE_CHECKING = False
if TYPE_CHECKING:
    from console.cli.listing import Row

USAGE = """condor_q [FLAG...] [CLUSTER | CLUSTER.PROC | OWNER]...
Lists your jobs that are in the queue, or the jobs that you name."""
FLAGS = (
    CONSTRAINT,
    Flag("all|users", "Everyone's jobs"),
    Flag("sub|mitter OWNER", "This user's jobs"),
    Flag("g|lobal", "Accepted; the pool has one queue"),
    Flag("ba|tch", "One row for each batch of jobs (the default)"),
    Flag("nob|atch", "One row for each job"),
    Flag("ho|ld,held", "Held jobs, with their reasons"),
    Flag("r|un", "Running jobs, with their slots"),
    Flag("id|le", "Idle jobs, with their requests"),
    Flag("cp|utime", "Show CPU time in place of run time"),
    Flag("cur|rentrun", "Show the time of the current run alone"),
    Flag("t|otals", "Only the totals"),
    Flag("str|eam-results", "Accepted; rows are always printed as they come"),
    *listing.FLAGS,
    *WHERE,
)
STATES = {"hold": ["held"], "run": ["running", "suspended"], "idle": ["idle"]}
SUMMARY_ORDER = ("completed", "removed", "idle", "running", "held", "suspended")


def main(argv: list[str]) -> int:
    arguments = parse(argv, USAGE, FLAGS)
    client, selection = client_for(arguments), _selection(arguments)

    def fetch(columns: list[str] | None, raw: bool = False) -> Iterator[Row]:
        return client.rows("/jobs/query", selection | {"columns": columns, "raw": raw}, limit_of(arguments))

    if listing.print_custom(arguments, fetch):
        return 0
    totals = client.post("/jobs/totals", selection)
    pool = client.get("/pool")
    banner = (
        f"\n\n-- Schedd: {pool['name']} : <{client.address.authority}> @ {time.strftime('%m/%d/%y %H:%M:%S')}"
    )
    if "totals" in arguments:
        say(banner)
    elif view := _view(arguments):
        listing.print_table(arguments, f"{banner}\n{view.heading}", map(view.line, fetch(view.columns)))
        if "run" in arguments or "idle" in arguments:
            return 0
        say()
    else:
        listing.print_table(arguments, banner, batches.table(batches.gather(fetch(batches.COLUMNS))))
        say()
    _print_totals(client, totals, pool["user"] if selection["mine"] else None)
    return 0


def _selection(arguments: Arguments) -> Selection:
    named = arguments.words + [name.partition("@")[0] for name in arguments.values("submitter")]
    return select(named, arguments.values("constraint")) | {
        "scope": "queue",
        "mine": not named and "allusers" not in arguments,
        "states": [state for flag, states in STATES.items() if flag in arguments for state in states],
    }


def _view(arguments: Arguments) -> job_tables.View | None:
    """None for the batch view."""
    title, clock = "RUN_TIME", job_tables.current_run if "currentrun" in arguments else job_tables.run_time
    if "cputime" in arguments:
        title, clock = "CPU_TIME", job_tables.cpu_time
    if "batch" in arguments:
        return None
    if "hold" in arguments:
        return job_tables.HELD
    if "idle" in arguments:
        return job_tables.IDLE
    if "run" in arguments:
        return job_tables.running_view(title, clock)
    one_each = any(flag in arguments for flag in ("nobatch", "cputime", "currentrun"))
    return job_tables.jobs_view(title, clock) if one_each else None


def _print_totals(client: Client, totals: Mapping[str, int], user: str | None) -> None:
    say(f"Total for query: {summary(totals)} ")
    if user:
        say(f"Total for {user}: {summary(client.post('/jobs/totals', {'scope': 'queue', 'mine': True}))} ")
    say(f"Total for all users: {summary(client.post('/jobs/totals', {'scope': 'queue'}))}\n")


def summary(totals: Mapping[str, int]) -> str:
    counts = {state: totals.get(state, 0) for state in SUMMARY_ORDER}
    return f"{sum(counts.values())} jobs; " + ", ".join(f"{count} {state}" for state, count in counts.items())
