"""condor_history"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice, takewhile

from caraway.cli import job_tables, output_flags
from caraway.cli.flags import Flag, parse
from caraway.cli.output import print_stdout
from caraway.cli.selection import (
    CONSTRAINT,
    POOL_FLAGS,
    USER_LOG,
    client_for,
    is_job_id,
    limit_of,
    logged_clusters,
    select,
)
from caraway.client.rest import Client
from caraway.errors import BadInput
from caraway.language.values import is_true

TYPE_CHECKING = False
if TYPE_CHECKING:
    from caraway.cli.output_flags import Row

USAGE = """condor_history [FLAG...] [CLUSTER | CLUSTER.PROC | OWNER]...
Lists the jobs that have left the queue, the latest to leave first."""
FLAGS = (
    CONSTRAINT,
    USER_LOG,
    Flag("completed|since TIME", "Only jobs that completed at or after this Unix time"),
    Flag("si|nce ID_OR_EXPR", "Stop at this job, or at the first for which the expression is true"),
    Flag("sc|anlimit COUNT", "Look no further back than this many jobs"),
    Flag("forw|ards", "The earliest to leave first"),
    Flag("b|ackwards", "The latest to leave first (the default)"),
    Flag("str|eam-results,loc|al,sche|dd", "Accepted; the pool has one history"),
    *output_flags.FLAGS,
    *POOL_FLAGS,
)


def main(argv: list[str]) -> int:
    arguments = parse(argv, USAGE, FLAGS)
    client = client_for(arguments)
    limit = limit_of(arguments)
    constraints = arguments.expressions("constraint") + logged_clusters(arguments)
    if (earliest := arguments.integer("completedsince")) is not None:
        constraints.append(f"CompletionDate >= {earliest}")
    selection = select(arguments.words, constraints) | {"scope": "history"}
    since = next(iter(arguments.expressions("since")), None)
    scan_limit = arguments.integer("scanlimit")
    if since is not None and not since.strip():
        raise BadInput("-since needs a job id or an expression.")
    forwards = "forwards" in arguments
    found = False

    def fetch(columns: list[str] | None, raw: bool = False) -> Iterator[Row]:
        nonlocal found
        rows = client.rows(
            "/jobs/query", selection | {"columns": columns, "raw": raw}, None if forwards else limit
        )
        if since is not None or scan_limit is not None:
            latest = list(islice(rows, 1))  # fetched first, so no row is newer than `recent`
            recent = _recent_ids(client, since, scan_limit)
            rows = takewhile(lambda row: row[0] in recent, chain(latest, rows))
        if forwards:
            rows = islice(reversed(list(rows)), limit)
        first = list(islice(rows, 1))
        found = bool(first)
        return chain(first, rows)

    if not output_flags.print_custom(arguments, fetch):
        view = job_tables.HISTORY
        output_flags.print_table(arguments, view.heading, view.lines(view.jobs(fetch)))
    elif not found and output_flags.notation_of(arguments) == "json":
        print_stdout("[\n]")  # unlike condor_q, which prints nothing
    return 0


def _recent_ids(client: Client, since: str | None, scan_limit: int | None) -> set[str]:
    """The ids of the jobs that left the queue after the point where -since or -scanlimit stops."""
    if since is not None and is_job_id(since):
        cluster, _, proc = since.partition(".")
        since = f"ClusterId == {int(cluster)}" + (f" && ProcId == {int(proc)}" if proc else "")
    rows = client.rows("/jobs/query", {"scope": "history", "columns": [since or "false"]}, scan_limit)
    return {job for job, _ in takewhile(lambda row: not is_true(row[1]), rows)}
