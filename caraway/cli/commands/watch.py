"""condor_watch_q. It asks the pool, so it also follows jobs that have no user log."""

from __future__ import annotations

import shutil
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator

from caraway.cli import watch_table
from caraway.cli.dag_jobs import CONTROLLER_UNIVERSE, cluster_of, is_among
from caraway.cli.flags import Arguments, Flag, is_integer, parse
from caraway.cli.job_status import COMPLETED, HELD, IDLE
from caraway.cli.output import print_stderr, print_stdout
from caraway.cli.user_log import clusters_in
from caraway.cli.value_text import format_value
from caraway.cli.watch_table import ACTIVE, Group
from caraway.client.rest import Client, connect
from caraway.errors import BadInput

TYPE_CHECKING = False
if TYPE_CHECKING:
    from caraway.cli.job_tables import Job

USAGE = """condor_watch_q [FLAG...]
Shows the progress of your jobs, or of those that you choose, until you press Ctrl-C or an -exit holds."""
PARTS = {
    "table": "the table",
    "progress": "the bar for all jobs",
    "row-progress": "each row's bar",
    "summary": "the summary",
    "updated-at": "the time",
    "display-exited": "rows whose jobs have all ended",
    "refresh": "redrawing in place, which is the default on a terminal",
}
FLAGS = (
    Flag("u|sers USER...", "These users' jobs"),
    Flag("cl|usters CLUSTER...", "These clusters, and their nodes if they are DAGs"),
    Flag("l|arger-than CLUSTER", "This cluster and all later ones"),
    Flag("f|iles LOG...", "The clusters in these user logs"),
    Flag("b|atches NAME...", "The jobs with these batch names"),
    Flag(
        "e|xit WHICH,STATE[,CODE]",
        "Exit when all, any or none of the jobs are active, done, idle or held.\n"
        "For example: -exit all,done,0 -exit any,held,1",
    ),
    Flag("g|roupby batch|log|cluster", "What each row stands for"),
    Flag("i|nterval SECONDS", "How long to wait between updates (0.5)"),
    Flag("summary-t|ype totals|percentages", "How the summary counts"),
    *(Flag(f"no-{name}", f"Leave out {part}") for name, part in PARTS.items()),
    Flag("refresh", "Redraw in place"),
    Flag(
        "no-color,no-abbreviate,no-exit-on-key-press,table,progress,summary",
        "Accepted; these are the default",
    ),
)
COLUMNS = ["JobStatus", "JobUniverse", "QDate", "JobBatchName", "UserLog"]
GROUPINGS = {"batch": "JobBatchName", "log": "UserLog", "cluster": None}
IDS_AT_ONCE = 10_000


class ExitRule:
    """One -exit flag, such as `any,held,1`."""

    STATES = {"active": ACTIVE, "done": (COMPLETED,), "idle": (IDLE,), "held": (HELD,)}

    def __init__(self, text: str) -> None:
        parts = text.lower().replace(" ", "").split(",", 2)
        self.which = parts[0]
        self.state = parts[1] if len(parts) > 1 else ""
        self.code = parts[2] if len(parts) > 2 else "0"
        if (
            self.which not in ("all", "any", "none")
            or self.state not in self.STATES
            or not is_integer(self.code)
        ):
            raise BadInput(
                f"-exit takes all, any or none, then one of {', '.join(self.STATES)}, then an exit code "
                f"if it is not 0, as in any,held,1. {text!r} is not of that form."
            )

    def holds(self, jobs: list[Job]) -> bool:
        count = sum(job["JobStatus"] in self.STATES[self.state] for job in jobs)
        return {"all": count == len(jobs), "any": count > 0, "none": count == 0}[self.which]


def main(argv: list[str]) -> int:
    arguments = parse(argv, USAGE, FLAGS)
    if arguments.words:
        raise BadInput(f"Say what {arguments.words[0]!r} is, with -clusters, -users, -batches or -files.")
    rules = [ExitRule(text) for text in arguments.values("exit")]
    grouping = arguments.choice("groupby", list(GROUPINGS))
    interval = _interval(arguments.value("interval") or "0.5")
    in_place = "refresh" in arguments or (sys.stdout.isatty() and "no-refresh" not in arguments)
    client = connect()
    clusters = _selected_clusters(client, arguments)
    previous: list[str] = []
    while True:
        began = time.monotonic()
        if not (jobs := _fetch_jobs(client, clusters)):
            print_stderr("WARNING: No jobs found, exiting...")
            return 0
        lines = list(_frame(arguments, grouping, jobs))
        if in_place:
            _redraw(lines, len(previous))
        elif lines[:-1] != previous[:-1] or not previous:  # the last line is the time
            print_stdout("\n".join(["...", *lines] if previous else lines))
        previous = lines
        sys.stdout.flush()
        if rule := next((rule for rule in rules if rule.holds(jobs)), None):
            print_stdout(f'Exiting with code {rule.code} because of condition "{rule.which} {rule.state}"')
            return int(rule.code)
        time.sleep(max(interval, 4 * (time.monotonic() - began)))  # a big queue is asked less often


def _interval(text: str) -> float:
    if not (text.isascii() and text.replace(".", "", 1).isdigit() and len(text) < 9):
        raise BadInput(f"-interval needs a number of seconds, not {text!r}.")
    return float(text)


def _selected_clusters(client: Client, arguments: Arguments) -> set[int]:
    """The clusters to watch: the union of what the flags select, or with no flag, the user's own."""
    users = arguments.values("users")
    batches = arguments.values("batches")
    first_cluster = arguments.integer("larger-than")
    clusters = set(arguments.integers("clusters"))
    for path in arguments.values("files"):
        clusters |= clusters_in(path)
    mine = not any(flag in arguments for flag in ("users", "batches", "larger-than", "clusters", "files"))
    if mine or users or batches or first_cluster is not None:
        query = {"scope": "queue", "mine": mine, "columns": ["Owner", "JobBatchName"]}
        for job, owner, batch in client.rows("/jobs/query", query):
            is_in_range = first_cluster is not None and cluster_of(job) >= first_cluster
            if mine or owner in users or batch in batches or is_in_range:
                clusters.add(cluster_of(job))
    return clusters


def _fetch_jobs(client: Client, clusters: set[int]) -> list[Job]:
    """Every job of the clusters, ended or not. Nodes that a DAG has started are added to `clusters`."""
    jobs: list[Job] = []
    unread = sorted(clusters)
    while unread:
        query = {"scope": "all", "ids": list(map(str, unread[:IDS_AT_ONCE])), "columns": COLUMNS}
        found = [dict(zip(["id", *COLUMNS], row, strict=True)) for row in client.rows("/jobs/query", query)]
        jobs += found
        nodes = _nodes(client, [job for job in found if job["JobUniverse"] == CONTROLLER_UNIVERSE]) - clusters
        clusters |= nodes
        unread = unread[IDS_AT_ONCE:] + sorted(nodes)
    return jobs


def _nodes(client: Client, controllers: list[Job]) -> set[int]:
    if not controllers:
        return set()
    query = {
        "scope": "all",
        "since": min(job["QDate"] for job in controllers),
        "constraint": is_among("DAGManJobId", (cluster_of(job["id"]) for job in controllers)),
        "columns": [],
    }
    return {cluster_of(job) for (job,) in client.rows("/jobs/query", query)}


def _frame(arguments: Arguments, grouping: str, jobs: list[Job]) -> Iterator[str]:
    """The lines of one screen. The last is always the time, or empty."""
    groups: defaultdict[str, Group] = defaultdict(Group)
    attribute = GROUPINGS[grouping]
    for job in [job for job in jobs if job["JobUniverse"] != CONTROLLER_UNIVERSE] or jobs:
        cluster = cluster_of(job["id"])
        name = format_value(job[attribute] or f"ID: {cluster}") if attribute else str(cluster)
        groups[name].add(job["id"], job["JobStatus"])
    counts = sum((group.counts for group in groups.values()), Counter[int]())
    width = shutil.get_terminal_size().columns - 1
    if "no-table" not in arguments:
        rows = {
            name: group
            for name, group in groups.items()
            if group.first or "no-display-exited" not in arguments
        }
        yield from watch_table.table(
            grouping.upper(), rows, None if "no-row-progress" in arguments else width
        )
        yield ""
    if "no-progress" not in arguments:
        yield from (f"Total Progress: {watch_table.bar(counts, width - 16)}", "")
    if "no-summary" not in arguments:
        style = arguments.choice("summary-type", ["totals", "percentages"])
        yield from (watch_table.summary(counts, style == "percentages"), "")
    yield "" if "no-updated-at" in arguments else time.strftime("Updated at %Y-%m-%d %H:%M:%S")


def _redraw(lines: list[str], drawn: int) -> None:
    """Draw over the previous frame of `drawn` lines. If it is too tall, keep its end, with the summary."""
    width, height = shutil.get_terminal_size()
    if drawn:
        sys.stdout.write(f"\x1b[{min(drawn, height - 1)}F\x1b[J")
    print_stdout("\n".join(line[: width - 1] for line in lines[1 - height :]))
