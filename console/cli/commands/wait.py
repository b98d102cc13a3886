"""condor_wait. It reads the log file alone, so it works while the server is away."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Iterator
from io import BufferedReader

from console.cli.flags import Flag, parse
from console.cli.output import complain, say
from console.cli.selection import is_job_id
from scheduler.errors import BadInput

USAGE = """condor_wait [FLAG...] LOG [CLUSTER | CLUSTER.PROC]
Exits with 0 once the log shows that every job in it, or the one that you name, has ended."""
FLAGS = (
    Flag("w|ait SECONDS", "Give up after this long, and exit with 1"),
    Flag("n|um COUNT", "Wait only until this many jobs have ended"),
    Flag("s|tatus", "Show each job's start and end"),
    Flag("e|cho", "Show each event"),
    Flag("a|llevents", "Go on when all jobs have ended"),
)
SUBMITTED, EXECUTING, TERMINATED, ABORTED = 0, 1, 5, 9
STATUS = {SUBMITTED: "submitted", EXECUTING: "executing on host", TERMINATED: "completed", ABORTED: "aborted"}
_HEADER = re.compile(rb"^(\d{3}) \((\d{1,18})\.(\d{1,18})\.\d+\) .*", re.MULTILINE)


def main(argv: list[str]) -> int:
    arguments = parse(argv, USAGE, FLAGS)
    if not 1 <= len(arguments.words) <= 2:
        raise BadInput("Give a log file, and at most one job or cluster.")
    path, *named = arguments.words
    wanted = _job_prefix(named[0]) if named else ()
    seconds, enough = arguments.integer("wait"), arguments.integer("num")
    if enough is not None and enough < 1:
        raise BadInput("-num must be greater than zero.")
    deadline = float("inf") if seconds is None else time.monotonic() + seconds
    status, echo, endless = (flag in arguments for flag in ("status", "echo", "allevents"))
    waiting: set[tuple[int, int]] = set()
    ended = 0
    try:
        log = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        complain(f"Couldn't open {path}: {error.strerror}")
        return 1
    with log:
        for record in _follow(log, deadline):
            if record is None:
                if not waiting and not endless:
                    say("All jobs done.")
                    return 0
            elif (header := _HEADER.search(record)) and (job := (int(header[2]), int(header[3]))):
                if job[: len(wanted)] != wanted:
                    continue
                event = int(header[1])
                if echo:
                    say(record.decode(errors="replace") + "\n...")
                if status and event in STATUS:
                    host = header[0].decode(errors="replace").partition(" on host:")[2]
                    say(f"{job[0]}.{job[1]}.0 {STATUS[event]}{host}")
                if event == SUBMITTED:
                    waiting.add(job)
                elif event in (TERMINATED, ABORTED):
                    waiting.discard(job)
                    if (ended := ended + 1) == enough:
                        say(f"Specifed number of jobs ({enough}) done.")  # HTCondor's spelling
                        return 0
    say("Time expired.")
    return 1


def _job_prefix(word: str) -> tuple[int, ...]:
    parts = word.rstrip(".").split(".")
    if len(parts) > 3 or not all(map(is_job_id, parts)):
        raise BadInput(f"{word!r} is not a job id or a cluster id.")
    return tuple(map(int, parts[:2]))


def _follow(log: BufferedReader, deadline: float) -> Iterator[bytes | None]:
    """Each whole record, and None whenever the log has no more for now. It ends at the deadline."""
    unfinished, last_news = b"", time.monotonic()
    while True:
        if news := log.read(1 << 20):
            *records, unfinished = (unfinished + news).replace(b"\r\n", b"\n").split(b"\n...\n")
            unfinished, last_news = unfinished[-(1 << 20) :], time.monotonic()
            yield from records
            continue
        yield None
        if (now := time.monotonic()) >= deadline:
            return
        sys.stdout.flush()
        # Polling works on network file systems, where inotify does not. A quiet log is looked at less often.
        time.sleep(min(0.005 + (now - last_news) / 100, 0.25))
