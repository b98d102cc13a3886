"""condor_q"""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping

from caraway.cli import batch_table, dag_jobs, job_tables, output_flags
from caraway.cli.flags import Arguments, Flag, parse
from caraway.cli.outages import Outages
from caraway.cli.output import print_stdout
from caraway.cli.selection import (
    CONSTRAINT,
    POOL_FLAGS,
    USER_LOG,
    Selection,
    client_for,
    limit_of,
    logged_clusters,
    select,
)
from caraway.client.rest import Client
from caraway.errors import BadInput

TYPE_CHECKING = False
if TYPE_CHECKING:
    from caraway.cli.output_flags import Fetch, Row

USAGE = """condor_q [FLAG...] [CLUSTER | CLUSTER.PROC | OWNER]...
Lists your jobs that are in the queue (for an operator, everyone's), or the jobs that you name."""
FLAGS = (
    CONSTRAINT,
    USER_LOG,
    Flag("all|users", "Everyone's jobs"),
    Flag("sub|mitter OWNER", "This user's jobs"),
    Flag("g|lobal", "Accepted; the pool has one queue"),
    Flag("ba|tch,prog|ress", "One row for each batch of jobs (the default)"),
    Flag("nob|atch", "One row for each job"),
    Flag("ho|ld,held", "Held jobs, with their reasons"),
    Flag("hold-c|odes", "Held jobs, counted by kind of hold"),
    Flag("da|g", "With -nobatch, each DAG's nodes under it"),
    Flag("r|un", "Running jobs, with their slots"),
    Flag("id|le", "Idle jobs, with their requests"),
    Flag("cp|utime", "Show CPU time in place of run time"),
    Flag("cur|rentrun", "Show the time of the current run alone"),
    Flag("an|alyze", "Why each idle job waits"),
    Flag("bet|ter-analyze,better-analyse", "The same, with the machines that meet each of its requirements"),
    Flag("t|otals", "Only the totals"),
    Flag("str|eam-results", "Accepted; rows are always printed as they come"),
    *output_flags.FLAGS,
    *POOL_FLAGS,
)
STATES = {"hold": ["held"], "hold-codes": ["held"], "run": ["running", "suspended"], "idle": ["idle"]}
SUMMARY_ORDER = ("completed", "removed", "idle", "running", "held", "suspended")


def main(argv: list[str]) -> int:
    arguments = parse(argv, USAGE, FLAGS)
    client = client_for(arguments)
    selection = _selection(client, arguments)

    def fetch(columns: list[str] | None, raw: bool = False) -> Iterator[Row]:
        return client.rows("/jobs/query", selection | {"columns": columns, "raw": raw}, limit_of(arguments))

    if output_flags.print_custom(arguments, fetch, ("ClusterId", "ProcId")):
        return 0
    queue = f"{client.pool['name']} : <{client.address.authority}>"
    banner = f"\n\n-- Schedd: {queue} @ {time.strftime('%m/%d/%y %H:%M:%S')}"
    outages = Outages(fetch)
    if "analyze" in arguments or "better-analyze" in arguments:
        from caraway.cli import analysis

        print_stdout(banner)
        analysis.print_analyses(client, outages.fetch(analysis.COLUMNS, False), "better-analyze" in arguments)
        output_flags.print_lines(outages.lines())
        return 0
    if "totals" in arguments:
        output_flags.print_table(arguments, banner, _totals(client, selection))
        return 0
    _print_jobs(client, arguments, banner, outages.fetch)
    if "dag" in arguments or not any(flag in arguments for flag in ("run", "idle", "hold-codes")):
        print_stdout("\n".join(["", *_totals(client, selection)]))
    output_flags.print_lines(outages.lines())
    return 0


def _selection(client: Client, arguments: Arguments) -> Selection:
    named = arguments.words + [name.partition("@")[0] for name in arguments.values("submitter")]
    constraints = arguments.expressions("constraint") + logged_clusters(arguments)
    mine = not (named or "allusers" in arguments or client.pool["role"] != "user")
    shows_nodes = "dag" in arguments or not (_view(arguments) or output_flags.is_custom(arguments))
    if shows_nodes and named and all(name.isascii() and name.isdigit() for name in named):
        clusters = [int(name[:18]) for name in named]
        if with_nodes := dag_jobs.with_their_nodes(client, clusters):
            named = []
            constraints = [with_nodes, *constraints]
    chosen = [STATES[flag] for flag in STATES if flag in arguments]
    states = chosen[0] if chosen else []
    if any(other != states for other in chosen):
        raise BadInput("Give only one of -hold, -run and -idle.")
    return select(named, constraints) | {"scope": "queue", "mine": mine, "states": states}


def _view(arguments: Arguments) -> job_tables.View | None:
    """The per-job table that the flags ask for, or None for the batch table."""
    title = "RUN_TIME"
    seconds_of = job_tables.current_run if "currentrun" in arguments else job_tables.run_time
    if "cputime" in arguments:
        title = "CPU_TIME"
        seconds_of = job_tables.cpu_time
    if "batch" in arguments:
        return None
    if "hold" in arguments or "hold-codes" in arguments:
        return job_tables.HELD
    if "idle" in arguments:
        return job_tables.IDLE
    if "run" in arguments and "dag" not in arguments:
        return job_tables.running_view(title, seconds_of)
    is_per_job = any(flag in arguments for flag in ("nobatch", "run", "cputime"))
    return job_tables.jobs_view(title, seconds_of, "dag" in arguments) if is_per_job else None


def _print_jobs(client: Client, arguments: Arguments, banner: str, fetch: Fetch) -> None:
    def count_in_history(cluster: str) -> int:
        return sum(client.post("/jobs/totals", {"ids": [cluster], "scope": "history"}).values())

    if not (view := _view(arguments)):
        batches = batch_table.group_jobs(fetch(batch_table.COLUMNS, False), count_in_history)
        output_flags.print_table(arguments, banner, batch_table.table(batches))
    elif "hold-codes" in arguments:
        output_flags.print_table(arguments, banner, job_tables.hold_code_lines(view.jobs(fetch)))
    else:
        jobs = dag_jobs.as_tree(view.jobs(fetch)) if "DAGNodeName" in view.columns else view.jobs(fetch)
        output_flags.print_table(arguments, f"{banner}\n{view.heading}", view.lines(jobs))


def _totals(client: Client, selection: Selection) -> list[str]:
    """The "Total for" lines. Those that count the same jobs share one request, so they cannot disagree."""
    queries = [("query", {name: value for name, value in selection.items() if value})]
    if selection["mine"]:
        queries.append((client.pool["user"], {"scope": "queue", "mine": True}))
    queries.append(("all users", {"scope": "queue"}))
    lines = []
    summaries: dict[str, str] = {}
    for title, query in queries:
        key = repr(sorted(query.items()))
        if key not in summaries:
            summaries[key] = summary(client.post("/jobs/totals", query))
        lines.append(f"Total for {title}: {summaries[key]} ")
    return [*lines[:-1], lines[-1].rstrip(), ""]


def summary(totals: Mapping[str, int]) -> str:
    counts = {state: totals.get(state, 0) for state in SUMMARY_ORDER}
    return f"{sum(counts.values())} jobs; " + ", ".join(f"{count} {state}" for state, count in counts.items())
