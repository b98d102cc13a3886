"""condor_tail"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, BinaryIO

from caraway.cli.flags import Flag, parse
from caraway.cli.output import print_stderr
from caraway.cli.selection import POOL_FLAGS, client_for, is_job_id
from caraway.client import light_json
from caraway.client.rest import Client, quoted
from caraway.client.transport import OUTAGE_SECONDS, PoolUnreachable
from caraway.errors import BadInput, CarawayError, Conflict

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
STDOUT = "stdout"
STDERR = "stderr"
FILE = "file:"
QUIET_SECONDS = 3  # an outage that is shorter, such as an agent's restart, is not mentioned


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
    wanted += [FILE + name for name in names]
    if not wanted:
        raise BadInput("With -no-stdout, give -stderr or a file's name.")
    tail = Tail(
        client_for(arguments), f"{cluster}.{proc or 0}", dict.fromkeys(wanted, sys.stdout.buffer), -max_bytes
    )
    if "follow" in arguments:
        tail.follow()
    else:
        tail.show()
    for note in tail.notes.values():
        print_stderr(note)
    return int(bool(tail.notes))


class Tail:
    """Copies bytes from a job's streams or files to their sinks. A negative offset counts from the end.

    `sinks` is keyed by the name of a stream, or by FILE and the name of a file.
    """

    def __init__(self, client: Client, job: str, sinks: Mapping[str, BinaryIO], offset: int = 0) -> None:
        self.client = client
        self.job = job
        self.sinks = sinks
        self.notes: dict[str, str] = {}
        """For each name that could not be read when last tried, the reason."""
        self._positions = {name: {"offset": offset, "run": 0} for name in sinks}
        self._written = dict.fromkeys(sinks, 0)
        self._announced = 0
        self._was_answered = False
        self._away_since: float | None = None
        self._has_told_of_outage = False

    def show(self) -> None:
        """Copy the end of each, as it is now."""
        for name, sink in self.sinks.items():
            is_file = name.startswith(FILE)
            path = f"running-files/{quoted(name.removeprefix(FILE))}" if is_file else f"output/{name}"
            offset = self._positions[name]["offset"]
            try:
                response = self.client.open(
                    "GET", f"/jobs/{self.job}/{path}?offset={offset}&length={-offset}"
                )
            except Conflict as refusal:  # a file of a job that is not running
                self.notes[name] = str(refusal)
                continue
            sink.writelines(response.pieces())
            sink.flush()
            if "x-note" in response.headers:
                self.notes[name] = response.headers["x-note"]

    def follow(self) -> str:
        """Copy until the job is completed, removed or held, and return that state.

        It retries while the server or the job's machine is down, unless the pool has never answered.
        """
        while True:
            try:
                return self._follow_until_broken()
            except PoolUnreachable as error:
                if self._away_since is None:
                    self._away_since = time.monotonic()
                    self._has_told_of_outage = False
                away_seconds = time.monotonic() - self._away_since
                if not self._was_answered or away_seconds >= OUTAGE_SECONDS:
                    raise
                if away_seconds >= QUIET_SECONDS and not self._has_told_of_outage:
                    self._has_told_of_outage = True
                    print_stderr(f"{error} Trying again for {OUTAGE_SECONDS} seconds.")
            time.sleep(min(0.2 + away_seconds / 5, 1))

    def _follow_until_broken(self) -> str:
        body = light_json.dumps({"positions": self._positions}).encode()
        response = self.client.open("POST", f"/jobs/{self.job}/follow", [body], len(body), "application/json")
        self._was_answered = True
        for head, data in _frames(response.pieces()):
            if "state" in head:
                return str(head["state"])
            if "error" in head:
                raise (PoolUnreachable if head["status"] >= 500 else CarawayError)(head["error"])
            if head:
                self._away_since = None
                self._copy(head, data)
        raise PoolUnreachable("The pool stopped sending the job's output.")

    def _copy(self, head: Mapping[str, Any], data: bytes) -> None:
        name = head["name"]
        position = self._positions[name]
        if head["run"] and position["run"] and head["run"] != position["run"]:
            self._empty(name)
            self._announce(head["run"])
            position["offset"] = 0
        position["run"] = head["run"] or position["run"]
        self.notes.pop(name, None)
        if head["note"]:
            if not (name.startswith(FILE) and position["offset"] > 0):  # a file goes with its run
                self.notes[name] = head["note"]
            return
        if data and head["offset"] == 0:
            self._empty(name)
        self.sinks[name].write(data)
        self.sinks[name].flush()
        self._written[name] += len(data)
        position["offset"] = head["offset"] + len(data)

    def _empty(self, name: str) -> None:
        """Take back what was copied, if the sink is a file that holds nothing else."""
        sink = self.sinks[name]
        with suppress(OSError):
            if self._written[name] and os.fstat(sink.fileno()).st_size == self._written[name]:
                sink.seek(0)
                sink.truncate()
                self._written[name] = 0

    def _announce(self, run: int) -> None:
        if run == self._announced:
            return
        self._announced = run
        announce_restart(self.client, self.job)


def announce_restart(client: Client, job: str) -> None:
    events = client.get(f"/jobs/{job}/events")["events"]
    reasons = [event["reason"] for event in events if event["kind"] == "evicted"]
    print_stderr(" ".join([f"WARNING: Job {job} has started again, and so has its output.", *reasons[-1:]]))


def _frames(pieces: Iterable[bytes]) -> Iterator[tuple[Any, bytes]]:
    """Each line of JSON, with the bytes that follow it."""
    buffer = bytearray()
    head = None
    for piece in pieces:
        buffer += piece
        while True:
            if head is None and (end := buffer.find(b"\n")) >= 0:
                try:
                    head = light_json.loads(bytes(buffer[:end]))
                except ValueError:
                    raise PoolUnreachable("What answers is not a Caraway pool.") from None
                del buffer[: end + 1]
            if head is None or len(buffer) < (length := head.get("length", 0)):
                break
            yield head, bytes(buffer[:length])
            del buffer[:length]
            head = None


def follow(client: Client, job: str) -> str:
    """Copy the job's stdout and stderr to this process's own until it ends or is held. Returns its state."""
    return Tail(client, job, {STDOUT: sys.stdout.buffer, STDERR: sys.stderr.buffer}).follow()
