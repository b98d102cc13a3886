"""Compares what the pool says with what the jobs recorded and what the users were told."""

from __future__ import annotations

import errno
import fcntl
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.chaos.load import DIAMOND, SPOOLING, Batch, Load
from benchmarks.chaos.site import Site
from benchmarks.pools.caraway import CARAWAY

REMOVED, COMPLETED = "3", "4"
BY_USER = 1  # the hold code
# Submitted, eXecuting, Evicted, Terminated, Aborted, Held and Released.
LETTERS = {"000": "S", "001": "X", "004": "E", "005": "T", "009": "A", "012": "H", "013": "R"}
# As in HTCondor, a user may hold a job that the system has held, which is logged as a second hold: O.
# A run may turn out to have ended before its eviction or hold. Its T, or the E of a retry, then comes late.
HOLD = "(XE?)?HO?(X?E)?"
LEGAL_SEQUENCE = re.compile(f"S(X?E|{HOLD}R)*(X?T|{HOLD}X?RT|(XE?|{HOLD})?A)")
FEED_LETTERS = {"started": "X", "held": "H", "released": "R", "completed": "T", "removed": "A"}
LOG_EVENT = re.compile(r"(\d{3}) \((\d+)\.(\d+)\.000\) .*(\n\s.*)*")
CRASH = re.compile(r"The [\w ]+ ended with status (?!-9)-?\d+|(?:Run|Request) \d+ .*failed")
REFUSED_DATABASE = re.compile(r"^CommandError: .*Nothing has been changed", re.MULTILINE)


class RecordLine(NamedTuple):
    """A line that job.sh wrote in its record."""

    what: str
    job: str
    run: str
    at: float
    code: str


class Job(NamedTuple):
    """A job as the pool reports it."""

    id: str
    status: str
    code: str
    matches: int


class Checker:
    def __init__(self, site: Site, load: Load) -> None:
        self.site = site
        self.load = load
        self.pool = site.pool
        self.jobs = defaultdict[str, list[Job]](list)
        columns = ("-af", "Task", "ClusterId", "ProcId", "JobStatus", "ExitCode", "NumJobMatches ?: 0")
        rows = {*self.pool.rows("condor_q", *columns), *self.pool.rows("condor_history", *columns)}
        in_order = sorted(map(str.split, rows), key=lambda row: int(row[1]))
        for task, cluster, proc, status, code, matches in in_order:
            self.jobs[task].append(Job(f"{cluster}.{proc}", status, code, int(matches)))
        self.events = defaultdict[str, list[dict[str, Any]]](list)
        for event in load.events:
            self.events[event["job"]].append(event)
        self.notes = defaultdict[str, list[RecordLine]](list)
        for path in load.records.iterdir():
            for what, job, run, at, code in map(str.split, path.read_text().splitlines()):
                self.notes[path.name].append(RecordLine(what, job, run, float(at), code))

    def summary(self) -> str:
        batches = self.load.batches
        runs = sum(note.what == "start" for each in self.notes.values() for note in each)
        return (
            f"{len(batches)} submissions ({sum(batch.acknowledged for batch in batches)} acknowledged), "
            f"{sum(map(len, self.jobs.values()))} jobs, {runs} runs, "
            f"{len(self.load.holds)} holds, {sum(self.load.removals.values())} removals"
        )

    def violations(self) -> Iterator[str]:
        for batch in self.load.batches:
            yield from self._check_batch(batch)
        yield from self._check_leftovers()
        yield from (f"crash: {line}" for line in _crashes_of_server(self.pool.server.output()))
        for name, machine in self.site.machines.items():
            yield from (f"crash: on {name}: {line}" for line in CRASH.findall(machine.agent.output()))

    def _check_batch(self, batch: Batch) -> Iterator[str]:
        tasks = batch.tasks + [batch.name] * (batch.style == "dag")
        found = [task for task in tasks if self.jobs[task]]
        if not found and not any(self.notes[task] for task in tasks):
            if batch.acknowledged:
                yield f"lost submission: {batch.name} was acknowledged"
            return
        if found != tasks:
            yield f"partial submission: {batch.name} has only {found}"
        for task in found:
            jobs = self.jobs[task]
            if batch.style == "dag":
                yield from self._check_node(batch, task, jobs)
            elif len(jobs) > 1:
                yield f"repeated submission: {task} is {len(jobs)} jobs"
            for job in jobs:
                yield from self._check_ending(batch, job)
                yield from self._check_starts(task, job)
                if task != batch.name and job.status == COMPLETED:
                    yield from self._check_result(batch, task, job)
            if any(note.what == "overlap" for note in self.notes[task]):
                yield f"ran twice at once: {task}, job {jobs[-1].id}"
        if batch.style != "spool":
            yield from self._check_user_log(batch)

    def _check_node(self, batch: Batch, task: str, jobs: list[Job]) -> Iterator[str]:
        if (codes := [job.code for job in jobs]) not in (["0"], ["1", "0"]):
            yield f"wrong DAG: the jobs of {task} exited with {codes}"
        for parent in DIAMOND.get(task.partition(".")[2], ()):
            before = self.notes[f"{batch.name}.{parent}"]
            own = self.notes[task]
            if own and not (before and before[-1].what == "end" and before[-1].at < own[0].at):
                yield f"wrong DAG: {task} began before {parent} had ended"

    def _check_ending(self, batch: Batch, job: Job) -> Iterator[str]:
        events = self.events[job.id]
        may_be_removed = job.id in self.load.removals or (batch.style == "spool" and not batch.acknowledged)
        endings = [event["kind"] for event in events if event["kind"] in ("completed", "removed")]
        if batch.style == "spool" and job.id in self.load.removals and endings == ["completed", "removed"]:
            endings.pop()  # as in HTCondor, it can be removed while it waits for its outputs to be fetched
        removed_unasked = job.status == REMOVED and not may_be_removed
        outlived_removal = job.status == COMPLETED and self.load.removals.get(job.id)
        if job.status not in (COMPLETED, REMOVED):
            yield f"never ended: job {job.id} has status {job.status}"
        elif len(endings) != 1:
            yield f"not one result: job {job.id} has {len(endings)}"
        elif removed_unasked or outlived_removal:
            yield f"wrong ending: job {job.id} has status {job.status}"
        for hold in (event for event in events if event["kind"] == "held"):
            if hold["data"]["code"] not in (BY_USER, SPOOLING) and hold["data"]["subcode"] != errno.ENOSPC:
                yield f"held for no fault of its own: job {job.id}: {hold['reason']}"

    def _check_starts(self, task: str, job: Job) -> Iterator[str]:
        """A job must not start more often than it was matched.

        A run that was on its way may begin after a removal, so starts are counted and not timed.
        """
        kinds = [event["kind"] for event in self.events[job.id]]
        matches = [*takewhile(lambda kind: kind not in ("completed", "removed"), kinds)].count("matched")
        if {"held", "removed"} & {*kinds}:  # a prefetched run may then have started with no event
            matches += job.matches - kinds.count("matched")
        ran = sum(note.what == "start" and note.job == job.id for note in self.notes[task])
        if ran > matches:
            yield f"ran after its result: job {job.id} began {ran} times, on {matches} matches, in {kinds}"

    def _check_result(self, batch: Batch, task: str, job: Job) -> Iterator[str]:
        notes = [note for note in self.notes[task] if note.job == job.id]
        starts = [note for note in notes if note.what == "start"]
        end = next((note for note in notes if note.what == "end" and note.run == starts[-1].run), None)
        recorded = [event["seen"] for event in self.events[job.id] if event["kind"] == "completed"]
        if starts and recorded and starts[-1].at > recorded[0]:
            yield f"ran after its result: job {job.id}"
        if end is None or end.code != job.code:
            yield f"wrong result: job {job.id} has exit code {job.code}, and its last run noted {end}"
        elif job == self.jobs[task][-1]:
            wanted = {f"{task}.out": f"{end.run}\n".encode()}
            if (batch.folder / "input").exists():
                wanted[f"{task}.result"] = wanted[f"{task}.out"] + (batch.folder / "input").read_bytes()
            for name, data in wanted.items():
                if (found := _contents(batch.folder / name)) != data:
                    yield f"wrong output: {name} of job {job.id}: {len(found)} bytes, from {found[:30]!r}"

    def _check_user_log(self, batch: Batch) -> Iterator[str]:
        sequences, texts, latest = (defaultdict[str, str](str) for _ in range(3))
        *entries, rest = _contents(batch.folder / "log").decode().split("\n...\n")
        for entry in [*entries, *filter(None, [rest])]:
            match = LOG_EVENT.fullmatch(entry)
            if not match or entry is rest:
                yield f"wrong user log: that of {batch.name} has {entry[:200]!r}"
                continue
            job_id = f"{int(match[2])}.{int(match[3])}"
            letter = LETTERS.get(match[1], "")
            if letter == "H" and sequences[job_id].endswith("H") and _is_second_hold(latest[job_id], entry):
                letter = "O"
            sequences[job_id] += letter
            latest[job_id] = entry
            if letter != "E":  # an eviction repeats the reason of the hold that caused it
                texts[job_id] += entry
        for job in (job for task in batch.tasks for job in self.jobs[task]):
            sequence = sequences[job.id]
            kinds = Counter(event["kind"] for event in self.events[job.id])
            from_feed = _letters(self.events[job.id])
            has_each_start = sequence.count("X") >= sequence.count("E") - kinds["retried"]
            agrees = re.fullmatch(from_feed, re.sub("[SE]", "", sequence).replace("O", "H"))
            if not (LEGAL_SEQUENCE.fullmatch(sequence) and has_each_start and agrees):
                yield f"wrong user log: job {job.id} has {sequence}, and the feed {from_feed}"
            for reason, held in self.load.holds.items():
                if held == job.id and (count := texts[job.id].count(reason)) != 1:
                    yield f"wrong user log: job {job.id} has its acknowledged hold {count} times"

    def _check_leftovers(self) -> Iterator[str]:
        for record in self.load.records.iterdir():
            with record.open() as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    yield f"process left: of {record.name}"
        for space in self.site.scratch_spaces():
            yield from (f"scratch folder left: {path}" for path in space.iterdir() if path.is_dir())
        for batch in self.load.batches:
            yield from (f"draft left: {path}" for path in batch.folder.glob(".caraway-*"))
        slots = [row.split() for row in self.pool.rows("condor_status", "-af", "Machine", "State")]
        yield from (f"slot left claimed: on {machine}" for machine, state in slots if state != "Unclaimed")
        for name in self.site.machines.keys() - {machine for machine, _ in slots}:
            yield f"machine never came back: {name}"
        if (check := self.pool.run(CARAWAY, "check-pool", check=False)).returncode:
            yield f"check-pool: {check.stdout}{check.stderr}".strip()


def _crashes_of_server(log: str) -> list[str]:
    """A process that is started again while the database is swapped is meant to exit with status 1."""
    crashes = CRASH.findall(log)
    exits = [line for line in crashes if line.endswith("status 1")]
    return [line for line in crashes if line not in exits] + exits[len(REFUSED_DATABASE.findall(log)) :]


def _is_second_hold(earlier: str, later: str) -> bool:
    """Whether the later log entry is a user's hold of a job that the system had held."""
    users_own = f"Code {BY_USER} Subcode"
    return users_own in later and users_own not in earlier


def _letters(events: list[dict[str, Any]]) -> str:
    """The pattern of letters that the user log must match, given these events of the feed.

    The log has no start of a run that was being stopped, unless it came with the result.
    """
    finished = {event["data"].get("run") for event in events if event["kind"] in ("completed", "retried")}

    def letter(event: dict[str, Any]) -> str:
        if event["kind"] == "started" and event["state"] != "running":
            return "X?" if event["data"]["run"] in finished else ""
        return FEED_LETTERS.get(event["kind"], "")

    return "".join(map(letter, events))


def _contents(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def by_kind(violations: list[str]) -> Counter[str]:
    return Counter(violation.partition(":")[0] for violation in violations)
