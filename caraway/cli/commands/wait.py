"""condor_wait. It asks the pool only about spooled jobs, so it works while the server is down."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator

from caraway.cli.flags import Flag, parse
from caraway.cli.output import print_stdout
from caraway.cli.selection import is_job_id
from caraway.cli.spooled_jobs import SpooledJobs
from caraway.cli.user_log import ABORTED, EXECUTING, SUBMITTED, TERMINATED, Event, UserLog, open_log
from caraway.errors import BadInput

USAGE = """condor_wait [FLAG...] LOG [CLUSTER | CLUSTER.PROC]
Exits with 0 once the log shows that every job in it, or the one that you name, has ended.
The outputs of a spooled job are fetched as it ends."""
FLAGS = (
    Flag("w|ait SECONDS", "Give up after this long, and exit with 1"),
    Flag("n|um COUNT", "Wait only until this many jobs have ended"),
    Flag("s|tatus", "Show each job's start and end"),
    Flag("e|cho", "Show each event"),
    Flag("a|llevents", "Go on when all jobs have ended"),
)
STATUS = {SUBMITTED: "submitted", EXECUTING: "executing on host", TERMINATED: "completed", ABORTED: "aborted"}


def main(argv: list[str]) -> int:
    arguments = parse(argv, USAGE, FLAGS)
    if not 1 <= len(arguments.words) <= 2:
        raise BadInput("Give a log file, and at most one job or cluster.")
    path, *named = arguments.words
    id_prefix = _job_prefix(named[0]) if named else ()
    seconds = arguments.integer("wait")
    required_count = arguments.integer("num")
    if required_count is not None and required_count < 1:
        raise BadInput("-num must be greater than zero.")
    deadline = float("inf") if seconds is None else time.monotonic() + seconds
    status, echo, endless = (flag in arguments for flag in ("status", "echo", "allevents"))
    waiting: set[tuple[int, int]] = set()
    spooled = SpooledJobs(path, id_prefix)
    ended = 0
    with open_log(path) as file:
        for event in _follow(UserLog(file), deadline):
            if event is None:
                more_to_come = spooled.poll()
                if not waiting and not more_to_come and not endless and required_count is None:
                    print_stdout("All jobs done.")
                    return 0
                continue
            if event.job[: len(id_prefix)] != id_prefix:
                continue
            spooled.note(event)
            _print_event(event, echo=echo, status=status)
            if event.number == SUBMITTED:
                waiting.add(event.job)
            elif event.number in (TERMINATED, ABORTED):
                waiting.discard(event.job)
                ended += 1
                if ended == required_count:
                    print_stdout(f"Specifed number of jobs ({required_count}) done.")  # HTCondor's spelling
                    return 0
    print_stdout("Time expired.")
    return 1


def _print_event(event: Event, echo: bool, status: bool) -> None:
    if echo:
        print_stdout(event.text.decode(errors="replace") + "\n...")
    if status and event.number in STATUS:
        cluster, proc = event.job
        host = event.headline.decode(errors="replace").partition(" on host:")[2]
        print_stdout(f"{cluster}.{proc}.0 {STATUS[event.number]}{host}")


def _job_prefix(word: str) -> tuple[int, ...]:
    """(cluster,) or (cluster, proc), to compare with the start of each event's job id."""
    parts = word.rstrip(".").split(".")
    if len(parts) > 3 or not all(map(is_job_id, parts)):
        raise BadInput(f"{word!r} is not a job id or a cluster id.")
    return tuple(map(int, parts[:2]))


def _follow(log: UserLog, deadline: float) -> Iterator[Event | None]:
    """Each event, and None whenever the log has no more for now. It ends at the deadline."""
    last_event_at = time.monotonic()
    while True:
        for event in log.new_events():
            last_event_at = time.monotonic()
            yield event
        yield None
        if (now := time.monotonic()) >= deadline:
            yield from log.new_events()  # those of spooled jobs, which were fetched just now
            yield None
            return
        sys.stdout.flush()
        # Polling works on network file systems, where inotify does not. A quiet log is polled less often.
        time.sleep(min(0.005 + (now - last_event_at) / 100, 0.25))
