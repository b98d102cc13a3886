"""condor_tail."""

from __future__ import annotations

import sys
import time
from collections.abc import Mapping
from typing import BinaryIO

from caraway.cli.flags import Flag, parse
from caraway.cli.output import complain
from caraway.cli.selection import WHERE, client_for, is_job_id
from caraway.client.rest import Client, quoted
from caraway.client.transport import ServerAway
from caraway.errors import BadInput, Conflict

USAGE = """condor_tail [FLAG...] CLUSTER.PROC [FILE...]
Shows the end of a job's standard output, wherever it runs, or of files among its transfer_output_files."""
FLAGS = (
    Flag("f|ollow", "Go on showing what is added, until the job ends or is held"),
    Flag("m|axbytes COUNT", "Show at most this many bytes from the end (1024)"),
    Flag("s|tderr", "Show standard error too"),
    Flag("no|-stdout", "Leave out standard output"),
    *WHERE,
    Flag("auto|-retry", "Accepted; -follow waits for a job that has yet to start"),
)
STDOUT, STDERR = "output/stdout", "output/stderr"
AWAY_SECONDS = 60
LONGEST_READ = 1 << 20
_SETTLED = ("completed", "removed", "unknown", "held")


def main(argv: list[str]) -> int:
    arguments = parse(argv, USAGE, FLAGS)
    if not arguments.words or not is_job_id(arguments.words[0]):
        raise BadInput("Name one job, such as 5.0.")
    (cluster, _, proc), names = arguments.words[0].partition("."), arguments.words[1:]
    most = 1024 if (given := arguments.integer("maxbytes")) is None else given
    if not 0 < most < 2**53:
        raise BadInput("-maxbytes must be greater than zero.")
    wanted = [STDOUT] * ("no-stdout" not in arguments) + [STDERR] * ("stderr" in arguments)
    wanted += [f"running-files/{quoted(name)}" for name in names]
    if not wanted:
        raise BadInput("With -no-stdout, give -stderr or a file's name.")
    tail = Tail(
        client_for(arguments), f"{cluster}.{proc or 0}", dict.fromkeys(wanted, sys.stdout.buffer), -most
    )
    if "follow" in arguments:
        tail.follow()
    else:
        tail.look()
    for note in tail.notes.values():
        complain(note)
    return int(bool(tail.notes))


class Tail:
    """Copies what is new in each of a job's streams or files to its sink, byte for byte."""

    def __init__(self, client: Client, job: str, sinks: Mapping[str, BinaryIO], offset: int = 0) -> None:
        self.client, self.job, self.sinks = client, job, sinks
        self.offsets = dict.fromkeys(sinks, offset)
        self.notes: dict[str, str] = {}
        """Why one could not be read at the last look."""
        self.state = ""

    def follow(self) -> str:
        """Until the job is completed, removed or held. Returns which."""
        last_news = time.monotonic()
        while True:
            settled, before = self.state in _SETTLED, dict(self.offsets)
            self._look_patiently()
            if settled and self.state in _SETTLED:  # so each was read whole after the job's end
                return self.state
            if before != self.offsets:
                last_news = time.monotonic()
            if self.state not in _SETTLED:
                time.sleep(min(0.1 + (time.monotonic() - last_news) / 10, 2))

    def _look_patiently(self) -> None:
        """Once it has been heard from, the server or the job's machine may be away for a while."""
        ends = None
        while True:
            try:
                return self.look()
            except ServerAway as error:
                if not self.state or (ends is not None and time.monotonic() >= ends):
                    raise
                if ends is None:
                    ends = time.monotonic() + AWAY_SECONDS
                    complain(f"{error} Trying again for {AWAY_SECONDS} seconds.")
            time.sleep(1)

    def look(self) -> None:
        for path in self.sinks:
            try:
                while self._copy(path):
                    pass
            except Conflict as refusal:  # a file of a job that is not running
                self.state = self.client.get(f"/jobs/{self.job}")["state"]
                if self.offsets[path] <= 0:
                    self.notes[path] = str(refusal)

    def _copy(self, path: str) -> bool:
        """Whether there is more to be had at once."""
        offset = self.offsets[path]
        response = self.client.open("GET", f"/jobs/{self.job}/{path}?offset={offset}&length={LONGEST_READ}")
        data, headers = response.read(), response.headers
        self.state = headers["x-job-state"]
        self.notes.pop(path, None)
        if "x-note" in headers:
            self.notes[path] = headers["x-note"]
            return False
        if int(headers["x-size"]) < offset:  # the job has started again
            self.offsets[path] = 0
            return True
        self.sinks[path].write(data)
        self.sinks[path].flush()
        self.offsets[path] = int(headers["x-offset"]) + len(data)
        return len(data) == LONGEST_READ


def follow(client: Client, job: str) -> str:
    """Copy the job's two streams to this process's own, and return the state in which it settles."""
    return Tail(client, job, {STDOUT: sys.stdout.buffer, STDERR: sys.stderr.buffer}).follow()
