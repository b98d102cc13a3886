"""condor_tail"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import BinaryIO

from caraway.cli.flags import Flag, parse
from caraway.cli.output import print_stderr
from caraway.cli.selection import POOL_FLAGS, client_for, is_job_id
from caraway.client.rest import Client, quoted
from caraway.client.transport import OUTAGE_SECONDS, PoolUnreachable
from caraway.errors import BadInput, Conflict

USAGE = """condor_tail [FLAG...] CLUSTER.PROC [FILE...]
Shows the end of a job's standard output, wherever it runs, or of files among its transfer_output_files."""
FLAGS = (
    Flag("f|ollow", "Go on showing what is added, until the job ends or is held"),
    Flag("m|axbytes COUNT", "Show at most this many bytes from the end (1024)"),
    Flag("s|tderr", "Show standard error too"),
    Flag("no|-stdout", "Leave out standard output"),
    *POOL_FLAGS,
    Flag("auto|-retry", "Accepted; -follow waits for a job that has yet to start"),
)
STDOUT = "output/stdout"
STDERR = "output/stderr"
MAX_READ_BYTES = 1 << 20
_STOPPED_STATES = ("completed", "removed", "unknown", "held")


def main(argv: list[str]) -> int:
    arguments = parse(argv, USAGE, FLAGS)
    if not arguments.words or not is_job_id(arguments.words[0]):
        raise BadInput("Name one job, such as 5.0.")
    cluster, _, proc = arguments.words[0].partition(".")
    names = arguments.words[1:]
    max_bytes = arguments.integer("maxbytes")
    if max_bytes is None:
        max_bytes = 1024
    if not 0 < max_bytes < 2**53:
        raise BadInput("-maxbytes must be greater than zero.")
    wanted = [] if "no-stdout" in arguments else [STDOUT]
    if "stderr" in arguments:
        wanted.append(STDERR)
    wanted += [f"running-files/{quoted(name)}" for name in names]
    if not wanted:
        raise BadInput("With -no-stdout, give -stderr or a file's name.")
    tail = Tail(
        client_for(arguments), f"{cluster}.{proc or 0}", dict.fromkeys(wanted, sys.stdout.buffer), -max_bytes
    )
    if "follow" in arguments:
        tail.follow()
    else:
        tail.poll()
    for note in tail.notes.values():
        print_stderr(note)
    return int(bool(tail.notes))


class Tail:
    """Copies new bytes from a job's streams or files to their sinks.

    `sinks` is keyed by REST path below the job. A negative offset counts from the end.
    """

    def __init__(self, client: Client, job: str, sinks: Mapping[str, BinaryIO], offset: int = 0) -> None:
        self.client = client
        self.job = job
        self.sinks = sinks
        self.offsets = dict.fromkeys(sinks, offset)
        self.notes: dict[str, str] = {}
        """For each path that could not be read at the last poll, the reason."""
        self.state = ""
        self._runs: dict[str, str] = {}  # by path, the run whose bytes are being copied
        self._written = dict.fromkeys(sinks, 0)
        self._announced = ""

    def follow(self) -> str:
        """Poll until the job is completed, removed or held, and return that state."""
        last_output_at = time.monotonic()
        while True:
            had_stopped = self.state in _STOPPED_STATES
            before = dict(self.offsets)
            self._poll_with_retries()
            # A poll that began after the job stopped has read everything
            if had_stopped and self.state in _STOPPED_STATES:
                return self.state
            if before != self.offsets:
                last_output_at = time.monotonic()
            if self.state not in _STOPPED_STATES:
                time.sleep(min(0.1 + (time.monotonic() - last_output_at) / 10, 2))

    def _poll_with_retries(self) -> None:
        """Poll, and retry while the server or the job's machine is down, unless this is the first poll."""
        deadline = None
        while True:
            try:
                return self.poll()
            except PoolUnreachable as error:
                if not self.state or (deadline is not None and time.monotonic() >= deadline):
                    raise
                if deadline is None:
                    deadline = time.monotonic() + OUTAGE_SECONDS
                    print_stderr(f"{error} Trying again for {OUTAGE_SECONDS} seconds.")
            time.sleep(1)

    def poll(self) -> None:
        """Copy all that is new."""
        for path in self.sinks:
            try:
                while self._copy(path):
                    pass
            except Conflict as refusal:  # a file of a job that is not running
                self.state = self.client.get(f"/jobs/{self.job}")["state"]
                if self.offsets[path] <= 0:
                    self.notes[path] = str(refusal)

    def _copy(self, path: str) -> bool:
        """Copy one piece, and return whether more may be ready."""
        offset = self.offsets[path]
        response = self.client.open("GET", f"/jobs/{self.job}/{path}?offset={offset}&length={MAX_READ_BYTES}")
        data = response.read()
        headers = response.headers
        self.state = headers["x-job-state"]
        self.notes.pop(path, None)
        if "x-note" in headers:
            self.notes[path] = headers["x-note"]
            return False
        run = headers.get("x-run")
        if run and self._runs.setdefault(path, run) != run:
            self._runs[path] = run
            self._empty(path)
            self._announce(run)
            self.offsets[path] = 0
            return True
        if int(headers["x-size"]) < offset:  # it has gone back to a checkpoint, or was lost with its run
            self.offsets[path] = 0
            return True
        if data and offset == 0:
            self._empty(path)
        self.sinks[path].write(data)
        self.sinks[path].flush()
        self._written[path] += len(data)
        self.offsets[path] = int(headers["x-offset"]) + len(data)
        return len(data) == MAX_READ_BYTES

    def _empty(self, path: str) -> None:
        """Take back what was copied, if the sink is a file that holds nothing else."""
        sink = self.sinks[path]
        with suppress(OSError):
            if self._written[path] and os.fstat(sink.fileno()).st_size == self._written[path]:
                sink.seek(0)
                sink.truncate()
                self._written[path] = 0

    def _announce(self, run: str) -> None:
        if run == self._announced:
            return
        self._announced = run
        events = self.client.get(f"/jobs/{self.job}/events")["events"]
        reasons = [event["reason"] for event in events if event["kind"] == "evicted"]
        news = f"WARNING: Job {self.job} has started again, and so has its output."
        print_stderr(" ".join([news, *reasons[-1:]]))


def follow(client: Client, job: str) -> str:
    """Copy the job's stdout and stderr to this process's own until it ends or is held. Returns its state."""
    return Tail(client, job, {STDOUT: sys.stdout.buffer, STDERR: sys.stderr.buffer}).follow()
